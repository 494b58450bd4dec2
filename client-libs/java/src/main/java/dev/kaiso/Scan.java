package dev.kaiso;

import java.util.Collections;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.Objects;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/**
 * The entries of a range, fetched a page at a time as they are needed. Each page is a consistent snapshot and has the
 * whole timeout; the scan as a whole is no snapshot.
 *
 * <p>One thread may go through it, once. Any thread may close it. Going through it may throw a
 * {@link KaisoException}, after which the same iterator tries that page again.
 */
public final class Scan implements Iterable<Entry>, AutoCloseable {
  private final Scope scope;
  private final Range range;
  /** Asks for the next page, and is null after the last. */
  private ScanOptions nextPage;
  private boolean begun;
  private volatile Operation<Page> fetch;
  private volatile boolean closed;

  Scan(Scope scope, Range range, ScanOptions options) {
    this.scope = scope;
    this.range = Objects.requireNonNull(range);
    nextPage = Objects.requireNonNull(options);
  }

  /**
   * {@return the scan's one iterator}
   *
   * @throws IllegalStateException if the scan was gone through before
   */
  @Override
  public Iterator<Entry> iterator() {
    if (begun) {
      throw new IllegalStateException("a scan can be gone through once: start another");
    }
    begun = true;
    return new Entries();
  }

  /** {@return the entries as a stream, in place of the iterator} Closing the stream closes the scan. */
  public Stream<Entry> stream() {
    Spliterator<Entry> entries = Spliterators.spliteratorUnknownSize(iterator(), Spliterator.ORDERED);
    return StreamSupport.stream(entries, false).onClose(this::close);
  }

  /** Cancels a page that is being fetched. Going on afterwards throws, so that a cut scan never looks complete. */
  @Override
  public void close() {
    closed = true;
    Operation<Page> current = fetch;
    if (current != null) {
      scope.cancel(current);
    }
  }

  private void checkOpen() {
    if (closed) {
      throw new KaisoException(Failure.of(ErrorCode.CANCELLED, "the scan is closed"));
    }
  }

  private Page fetchPage() {
    try {
      fetch = Reads.page(range, nextPage, scope.maxStaleness());
      checkOpen(); // A close from here on sees the fetch.
      return scope.await(fetch);
    } finally {
      fetch = null;
    }
  }

  private final class Entries implements Iterator<Entry> {
    private Iterator<Entry> unread = Collections.emptyIterator();

    @Override
    public boolean hasNext() {
      checkOpen();
      while (!unread.hasNext() && nextPage != null) {
        Page page = fetchPage();
        unread = page.entries().iterator();
        nextPage = page.cursor().map(nextPage::withCursor).orElse(null);
        if (nextPage != null && nextPage.limit() > 0) {
          int left = nextPage.limit() - page.entries().size();
          nextPage = left > 0 ? nextPage.withLimit(left) : null;
        }
      }
      return unread.hasNext();
    }

    @Override
    public Entry next() {
      if (!hasNext()) {
        throw new NoSuchElementException();
      }
      return unread.next();
    }
  }
}
