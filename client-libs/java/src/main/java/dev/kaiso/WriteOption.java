package dev.kaiso;

import com.google.protobuf.Timestamp;
import dev.kaiso.proto.v1.Condition;
import dev.kaiso.proto.v1.Expiry;
import java.time.Duration;
import java.time.Instant;

/**
 * A condition or an expiry. A write takes at most one of each. One whose condition does not hold fails with
 * {@link ErrorCode#CONDITION_FAILED}. An expired key counts as absent. Immutable.
 */
public final class WriteOption {
  private final Condition condition;
  private final Expiry expiry;

  private WriteOption(Condition.Builder condition) {
    this.condition = condition.build();
    expiry = null;
  }

  private WriteOption(Expiry.Builder expiry) {
    condition = null;
    this.expiry = expiry.build();
  }

  /** {@return the condition that the key is absent} */
  public static WriteOption ifAbsent() {
    return new WriteOption(Condition.newBuilder().setExists(false));
  }

  /** {@return the condition that the key is present} */
  public static WriteOption ifPresent() {
    return new WriteOption(Condition.newBuilder().setExists(true));
  }

  /**
   * {@return the condition that the key is at a version}
   *
   * @param version from an earlier call; 0 means absent
   */
  public static WriteOption ifVersion(long version) {
    return version == 0 ? ifAbsent() : new WriteOption(Condition.newBuilder().setVersion(version));
  }

  /**
   * {@return an expiry some time after the write}
   *
   * @param ttl positive
   */
  public static WriteOption ttl(Duration ttl) {
    return new WriteOption(Expiry.newBuilder().setTtl(Wire.duration(ttl)));
  }

  /**
   * {@return an expiry at a time}
   *
   * @param at if it has passed, the key expires at once
   */
  public static WriteOption expireAt(Instant at) {
    return new WriteOption(
        Expiry.newBuilder().setAt(Timestamp.newBuilder().setSeconds(at.getEpochSecond()).setNanos(at.getNano())));
  }

  /** {@return the expiry that a present key already has} */
  public static WriteOption keepExpiry() {
    return new WriteOption(Expiry.newBuilder().setKeep(true));
  }

  /** {@return no expiry, whatever the keyspace's default time to live} */
  public static WriteOption neverExpire() {
    return new WriteOption(Expiry.newBuilder().setNever(true));
  }

  /** Is null in an expiry. */
  Condition condition() {
    return condition;
  }

  /** Is null in a condition. */
  Expiry expiry() {
    return expiry;
  }
}
