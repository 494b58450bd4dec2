package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.KeyRange;

/** The keys that meet all of a start, an end and a prefix. An empty one sets no bound. Immutable. */
public final class Range {
  private static final Range ALL = new Range(KeyRange.getDefaultInstance());

  private final KeyRange wire;

  private Range(KeyRange wire) {
    this.wire = wire;
  }

  /** {@return the range of every key} */
  public static Range all() {
    return ALL;
  }

  /**
   * {@return the keys that begin with a prefix}
   *
   * @param prefix their first bytes
   */
  public static Range prefix(byte[] prefix) {
    return new Range(KeyRange.newBuilder().setPrefix(ByteString.copyFrom(prefix)).build());
  }

  /**
   * {@return the keys between two bounds}
   *
   * @param start inclusive
   * @param end exclusive
   */
  public static Range between(byte[] start, byte[] end) {
    return ALL.withStart(start).withEnd(end);
  }

  /**
   * {@return this range with another start}
   *
   * @param start inclusive
   */
  public Range withStart(byte[] start) {
    return new Range(wire.toBuilder().setStart(ByteString.copyFrom(start)).build());
  }

  /**
   * {@return this range with another end}
   *
   * @param end exclusive
   */
  public Range withEnd(byte[] end) {
    return new Range(wire.toBuilder().setEnd(ByteString.copyFrom(end)).build());
  }

  KeyRange checked() {
    int longest = Math.max(wire.getPrefix().size(), Math.max(wire.getStart().size(), wire.getEnd().size()));
    // One byte more than a key, so that a bound can lie just after the longest key.
    Limits.check("key_bytes", "a bound of the range has over %s bytes", longest - 1, Limits.KEY_BYTES);
    return wire;
  }
}
