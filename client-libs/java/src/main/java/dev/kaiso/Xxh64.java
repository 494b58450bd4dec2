package dev.kaiso;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** XXH64 with seed 0. The Java libraries that have it bring native code or Unsafe along. */
final class Xxh64 {
  private static final long PRIME_1 = 0x9E3779B185EBCA87L;
  private static final long PRIME_2 = 0xC2B2AE3D27D4EB4FL;
  private static final long PRIME_3 = 0x165667B19E3779F9L;
  private static final long PRIME_4 = 0x85EBCA77C2B2AE63L;
  private static final long PRIME_5 = 0x27D4EB2F165667C5L;
  private static final int STRIPE_BYTES = 32;

  private Xxh64() {}

  /** Consumes the buffer. */
  static long hash(ByteBuffer input) {
    input.order(ByteOrder.LITTLE_ENDIAN);
    int length = input.remaining();
    long hash = (length >= STRIPE_BYTES ? hashStripes(input) : PRIME_5) + length;
    while (input.remaining() >= Long.BYTES) {
      hash = Long.rotateLeft(hash ^ round(0, input.getLong()), 27) * PRIME_1 + PRIME_4;
    }
    if (input.remaining() >= Integer.BYTES) {
      hash = Long.rotateLeft(hash ^ Integer.toUnsignedLong(input.getInt()) * PRIME_1, 23) * PRIME_2 + PRIME_3;
    }
    while (input.hasRemaining()) {
      hash = Long.rotateLeft(hash ^ Byte.toUnsignedLong(input.get()) * PRIME_5, 11) * PRIME_1;
    }
    hash = (hash ^ hash >>> 33) * PRIME_2;
    hash = (hash ^ hash >>> 29) * PRIME_3;
    return hash ^ hash >>> 32;
  }

  private static long hashStripes(ByteBuffer input) {
    long[] sums = {PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1};
    while (input.remaining() >= STRIPE_BYTES) {
      for (int i = 0; i < sums.length; i++) {
        sums[i] = round(sums[i], input.getLong());
      }
    }
    long hash = Long.rotateLeft(sums[0], 1) + Long.rotateLeft(sums[1], 7)
        + Long.rotateLeft(sums[2], 12) + Long.rotateLeft(sums[3], 18);
    for (long sum : sums) {
      hash = (hash ^ round(0, sum)) * PRIME_1 + PRIME_4;
    }
    return hash;
  }

  private static long round(long sum, long word) {
    return Long.rotateLeft(sum + word * PRIME_2, 31) * PRIME_1;
  }
}
