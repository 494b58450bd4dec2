package dev.kaiso;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.Timestamp;
import com.google.protobuf.UnsafeByteOperations;
import dev.kaiso.proto.v1.Expiry;
import dev.kaiso.proto.v1.IngestRequest;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;

/** Packs the records of a load, as IngestRequest describes them. */
final class Chunk {
  /** The size of the tables that a load makes, and of its log entries. */
  private static final int MOST_BYTES = 3840 << 10;
  private static final int MOST_RECORDS = 100_000;
  /** More than a record takes beside its routing key and value. */
  private static final int RECORD_OVERHEAD = 32;
  /** Is far past what agents take, and keeps milliseconds from overflow. */
  private static final long LAST_SECOND = Long.MAX_VALUE / 2000;

  private final ByteString start;
  private final ByteArrayOutputStream packed = new ByteArrayOutputStream();
  private int records;

  /**
   * The first record of some.
   *
   * @param bytes the size of its routing key and value
   * @param rest the records after it
   */
  record Cut(ByteString routingKey, int bytes, ByteString rest) {}

  /** Takes the routing key that the chunk covers from. */
  Chunk(ByteString start) {
    this.start = start;
  }

  static long expiryOf(WriteOption[] options) {
    if (options.length == 0) {
      return 0;
    }
    Expiry expiry = options[0].expiry();
    if (options.length > 1 || expiry == null || !expiry.hasAt() && !expiry.hasNever()) {
      throw KaisoException.invalid("a record of a load takes only one option: expireAt or neverExpire");
    }
    Timestamp at = expiry.getAt();
    long millis = Math.min(Math.max(at.getSeconds(), -1), LAST_SECOND) * 1000 + at.getNanos() / 1_000_000;
    // Any time before 1970 is just as past.
    return expiry.hasNever() ? 1 : Math.max(millis, 1) + 1;
  }

  static Cut cut(ByteString records) {
    CodedInputStream in = records.newCodedInput();
    try {
      int keyBytes = in.readUInt32();
      int bytes = keyBytes + in.readUInt32();
      in.readUInt64();
      in.readUInt64();
      int key = in.getTotalBytesRead();
      return new Cut(records.substring(key, key + keyBytes), bytes, records.substring(key + bytes));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  boolean isEmpty() {
    return records == 0;
  }

  boolean hasRoomFor(int bytes) {
    return records < MOST_RECORDS && packed.size() + bytes + RECORD_OVERHEAD <= MOST_BYTES;
  }

  void add(ByteString routingKey, byte[] value, long version, long expiry) {
    addVarint(routingKey.size());
    addVarint(value.length);
    addVarint(version);
    addVarint(expiry);
    packed.writeBytes(routingKey.toByteArray());
    packed.writeBytes(value);
    records++;
  }

  IngestRequest toRequest(IngestRequest common) {
    return common.toBuilder().setStart(start).setRecords(UnsafeByteOperations.unsafeWrap(packed.toByteArray())).build();
  }

  private void addVarint(long number) {
    long left = number;
    for (; left >>> 7 != 0; left >>>= 7) {
      packed.write((int) left | 0x80);
    }
    packed.write((int) left);
  }
}
