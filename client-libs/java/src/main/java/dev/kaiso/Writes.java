package dev.kaiso;

import com.google.protobuf.MessageLite;
import dev.kaiso.proto.v1.BatchRequest;
import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.Reply;
import java.util.List;
import java.util.OptionalLong;
import java.util.function.Function;

/** Checks writes, and makes their operations. */
final class Writes {
  private Writes() {}

  static Operation<Long> put(byte[] key, byte[] value, WriteOption[] options) {
    Write write = Write.put(key, value, options);
    return single(write, write.checked().getPut(), reply -> reply.getPut().getVersion());
  }

  static Operation<Void> delete(byte[] key, WriteOption[] options) {
    Write write = Write.delete(key, options);
    return single(write, write.checked().getDelete(), reply -> null);
  }

  static Operation<WriteResult> increment(byte[] key, long delta, WriteOption[] options) {
    Write write = Write.increment(key, delta, options);
    return single(write, write.checked().getIncrement(),
        reply -> new WriteResult(reply.getIncrement().getVersion(), reply.getIncrement().getValue()));
  }

  static Operation<OptionalLong> touch(byte[] key, WriteOption[] options) {
    Write write = Write.touch(key, options);
    return single(write, write.checked().getTouch(),
        reply -> reply.getTouch().getFound() ? OptionalLong.of(reply.getTouch().getVersion()) : OptionalLong.empty());
  }

  static Operation<List<WriteResult>> batch(List<Write> writes) {
    if (writes.isEmpty()) {
      return Operation.ofValue(List.of());
    }
    BatchRequest.Builder batch = BatchRequest.newBuilder();
    long bytes = 0;
    for (Write write : writes) {
      try {
        batch.addWrites(write.checked());
      } catch (KaisoException e) {
        throw e.at(batch.getWritesCount());
      }
      bytes += write.bytes();
    }
    Limits.checkBatch(writes.size(), bytes);
    return Operation.of(Request.write(RequestCase.BATCH, batch.build(), Position.ofKey(writes.get(0).key())),
        reply -> reply.getBatch().getResultsList().stream()
            .map(result -> new WriteResult(result.getVersion(), result.getCounter())).toList());
  }

  private static <T> Operation<T> single(Write write, MessageLite request, Function<Reply, T> decode) {
    return Operation.of(Request.write(write.kind(), request, Position.ofKey(write.key())), decode);
  }
}
