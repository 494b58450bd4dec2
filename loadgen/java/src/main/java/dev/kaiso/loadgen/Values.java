package dev.kaiso.loadgen;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;

/** The keys and values of the Go package loadgen/workload, for values of whole words. */
final class Values {
  private static final VarHandle WORDS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
  private static final long STEP = 0x9e3779b97f4a7c15L;
  private static final int KEY_BYTES = 16;

  private Values() {}

  /** Returns "k" and the number's last 15 hexadecimal digits. */
  static byte[] key(long number) {
    byte[] key = new byte[KEY_BYTES];
    key[0] = 'k';
    for (int digit = 0; digit < KEY_BYTES - 1; digit++) {
      key[KEY_BYTES - 1 - digit] = (byte) Character.forDigit((int) (number >>> 4 * digit) & 15, 16);
    }
    return key;
  }

  static void fill(byte[] value, long key, long nonce) {
    WORDS.set(value, 0, nonce);
    long state = seed(key, nonce, value.length);
    for (int at = Long.BYTES; at < value.length; at += Long.BYTES, state += STEP) {
      WORDS.set(value, at, scramble(state));
    }
  }

  static boolean isRight(byte[] value, long key) {
    if (value.length < 2 * Long.BYTES || value.length % Long.BYTES != 0) {
      return false;
    }
    long state = seed(key, (long) WORDS.get(value, 0), value.length);
    for (int at = Long.BYTES; at < value.length; at += Long.BYTES, state += STEP) {
      if ((long) WORDS.get(value, at) != scramble(state)) {
        return false;
      }
    }
    return true;
  }

  private static long seed(long key, long nonce, int length) {
    return scramble(scramble(key ^ nonce) + length);
  }

  private static long scramble(long word) {
    long x = (word ^ word >>> 30) * 0xbf58476d1ce4e5b9L;
    x = (x ^ x >>> 27) * 0x94d049bb133111ebL;
    return x ^ x >>> 31;
  }
}
