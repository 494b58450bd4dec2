package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.Condition;
import dev.kaiso.proto.v1.DeleteRequest;
import dev.kaiso.proto.v1.Expiry;
import dev.kaiso.proto.v1.IncrementRequest;
import dev.kaiso.proto.v1.PutRequest;
import dev.kaiso.proto.v1.TouchRequest;
import java.util.List;
import java.util.function.Consumer;

/** One step of {@link Keyspace#batch}, which checks it. Immutable. */
public final class Write {
  private final RequestCase kind;
  private final ByteString key;
  private final ByteString value;
  private final long delta;
  private final List<WriteOption> options;

  private Write(RequestCase kind, byte[] key, ByteString value, long delta, WriteOption[] options) {
    this.kind = kind;
    this.key = ByteString.copyFrom(key);
    this.value = value;
    this.delta = delta;
    this.options = List.of(options);
  }

  /**
   * {@return {@link Keyspace#put} as a step}
   *
   * @param key the key to set
   * @param value its new value
   * @param options a condition and an expiry
   */
  public static Write put(byte[] key, byte[] value, WriteOption... options) {
    return new Write(RequestCase.PUT, key, ByteString.copyFrom(value), 0, options);
  }

  /**
   * {@return {@link Keyspace#delete} as a step}
   *
   * @param key the key to remove
   * @param options a condition
   */
  public static Write delete(byte[] key, WriteOption... options) {
    return new Write(RequestCase.DELETE, key, ByteString.EMPTY, 0, options);
  }

  /**
   * {@return {@link Keyspace#increment} as a step}
   *
   * @param key the counter's key
   * @param delta what to add
   * @param options a condition and an expiry
   */
  public static Write increment(byte[] key, long delta, WriteOption... options) {
    return new Write(RequestCase.INCREMENT, key, ByteString.EMPTY, delta, options);
  }

  /**
   * {@return {@link Keyspace#touch} as a step}
   *
   * @param key the key to change
   * @param options a condition and an expiry
   */
  public static Write touch(byte[] key, WriteOption... options) {
    return new Write(RequestCase.TOUCH, key, ByteString.EMPTY, 0, options);
  }

  RequestCase kind() {
    return kind;
  }

  ByteString key() {
    return key;
  }

  int bytes() {
    return key.size() + value.size();
  }

  dev.kaiso.proto.v1.Write checked() {
    Limits.checkKey(key);
    Limits.checkValue(value.size());
    var step = dev.kaiso.proto.v1.Write.newBuilder();
    switch (kind) {
      case PUT -> {
        PutRequest.Builder put = step.getPutBuilder().setKey(key).setValue(value);
        applyOptions(put::setCondition, put::setExpiry);
      }
      case INCREMENT -> {
        IncrementRequest.Builder increment = step.getIncrementBuilder().setKey(key).setDelta(delta);
        applyOptions(increment::setCondition, increment::setExpiry);
      }
      case TOUCH -> {
        TouchRequest.Builder touch = step.getTouchBuilder().setKey(key);
        applyOptions(touch::setCondition, touch::setExpiry);
      }
      default -> {
        DeleteRequest.Builder delete = step.getDeleteBuilder().setKey(key);
        applyOptions(delete::setCondition, expiry -> {
          throw KaisoException.invalid("a delete takes no expiry");
        });
      }
    }
    return step.build();
  }

  private void applyOptions(Consumer<Condition> setCondition, Consumer<Expiry> setExpiry) {
    int conditions = 0;
    for (WriteOption option : options) {
      if (option.condition() != null) {
        conditions++;
        setCondition.accept(option.condition());
      } else {
        setExpiry.accept(option.expiry());
      }
    }
    if (conditions > 1) {
      throw KaisoException.invalid("a write takes one condition, and was given two");
    }
    if (options.size() - conditions > 1) {
      throw KaisoException.invalid("a write takes one expiry, and was given two");
    }
  }
}
