package dev.kaiso;

import com.google.protobuf.ByteString;

/** The sizes that clients and agents agree on, and the checks that keep a bad request from being sent. */
final class Limits {
  static final int KEY_BYTES = 8 << 10;
  static final int VALUE_BYTES = 8 << 20;
  static final int BATCH_KEYS = 10_000;
  static final int BATCH_BYTES = 32 << 20;
  static final int PAGE_BYTES = 16 << 20;
  static final int PACK_CALLS = 4096;
  static final int MESSAGE_BYTES = 40 << 20;

  private Limits() {}

  static void checkKey(ByteString key) {
    if (key.isEmpty()) {
      throw KaisoException.invalid("the key is empty: a key is 1 to " + KEY_BYTES + " bytes");
    }
    check("key_bytes", "the key has %s bytes", key.size(), KEY_BYTES);
  }

  static void checkValue(int bytes) {
    check("value_bytes", "the value has %s bytes", bytes, VALUE_BYTES);
  }

  static void checkBatch(int keys, long bytes) {
    check("batch_keys", "the call has %s keys", keys, BATCH_KEYS);
    check("batch_bytes", "the call's keys and values have %s bytes", bytes, BATCH_BYTES);
  }

  static void check(String name, String sizeFormat, long size, int limit) {
    if (size > limit) {
      String advice = "key_bytes".equals(name) ? "use a shorter one" : "split it";
      String message = sizeFormat.formatted(size) + ", and the limit " + name + " is " + limit + ": " + advice;
      throw new KaisoException(Failure.pastLimit(ErrorCode.LIMIT_EXCEEDED, name, message));
    }
  }

  static void checkPositive(String setting, long value) {
    if (value <= 0) {
      throw KaisoException.invalid(setting + " must be positive");
    }
  }
}
