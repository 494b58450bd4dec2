package dev.kaiso;

import java.util.List;
import java.util.Optional;

/** A consistent snapshot of part of a range. */
public final class Page {
  private final List<Entry> entries;
  private final byte[] cursor;

  Page(List<Entry> entries, byte[] cursor) {
    this.entries = entries;
    this.cursor = cursor;
  }

  /** {@return the entries, which may be none although more follow} */
  public List<Entry> entries() {
    return entries;
  }

  /**
   * {@return where the next page begins, or nothing after the last} A cursor holds no state on the server. It may be
   * stored and used by another process, in any language, whatever restarts, splits and moves come between.
   */
  public Optional<byte[]> cursor() {
    return Optional.ofNullable(cursor);
  }
}
