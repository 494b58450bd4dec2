package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.ScanRequest;

/** What a scan returns of its range. Immutable. */
public final class ScanOptions {
  private static final ScanOptions DEFAULTS = new ScanOptions(ScanRequest.newBuilder(), ByteString.EMPTY);

  private final ScanRequest wire;
  private final ByteString cursor;

  private ScanOptions(ScanRequest.Builder wire, ByteString cursor) {
    this.wire = wire.build();
    this.cursor = cursor;
  }

  /** {@return the options that read a whole range in order} */
  public static ScanOptions defaults() {
    return DEFAULTS;
  }

  /** {@return these options, from the end of the range to its start} */
  public ScanOptions reversed() {
    return new ScanOptions(wire.toBuilder().setReverse(true), cursor);
  }

  /** {@return these options, with the values left out} */
  public ScanOptions keysOnly() {
    return new ScanOptions(wire.toBuilder().setKeysOnly(true), cursor);
  }

  /**
   * {@return these options with another limit}
   *
   * @param limit the most entries to return; 0 sets no limit
   */
  public ScanOptions withLimit(int limit) {
    return new ScanOptions(wire.toBuilder().setLimit(limit), cursor);
  }

  /**
   * {@return these options with another size of page}
   *
   * @param pageBytes the size at which a page ends, up to 16 MiB; 0 means 1 MiB
   */
  public ScanOptions withPageBytes(int pageBytes) {
    return new ScanOptions(wire.toBuilder().setPageBytes(pageBytes), cursor);
  }

  /**
   * {@return these options, going on after a page}
   *
   * @param cursor from a {@link Page} of the same range and direction
   */
  public ScanOptions withCursor(byte[] cursor) {
    return new ScanOptions(wire.toBuilder(), ByteString.copyFrom(cursor));
  }

  /**
   * {@return these options, keeping to a share of the keyspace}
   *
   * @param part one of those of {@link Keyspace#layout}
   */
  public ScanOptions withPart(Layout.Part part) {
    RoutingKeys.Span span = part.span();
    return new ScanOptions(wire.toBuilder().setRoutingStart(span.start()).setRoutingEnd(span.end()), cursor);
  }

  int limit() {
    return wire.getLimit();
  }

  ByteString cursor() {
    return cursor;
  }

  ScanRequest.Builder checked() {
    if (wire.getLimit() < 0 || wire.getPageBytes() < 0) {
      throw KaisoException.invalid("a scan's limit and page size must not be negative");
    }
    Limits.check("page_bytes", "the page has %s bytes", wire.getPageBytes(), Limits.PAGE_BYTES);
    return wire.toBuilder();
  }
}
