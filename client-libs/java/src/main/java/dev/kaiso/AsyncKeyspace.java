package dev.kaiso;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;

/**
 * The calls of {@link Keyspace}, as futures. No method blocks, and a call's failure always comes through its future,
 * as a {@link KaisoException}. Calls may run in any order, so chain one that depends on another.
 *
 * <p>Cancelling a returned future ends its call's retries, but a write may still apply.
 */
public final class AsyncKeyspace {
  private final Scope scope;

  AsyncKeyspace(Scope scope) {
    this.scope = scope;
  }

  /**
   * {@return the same keyspace, with another deadline for each call}
   *
   * @param timeout as for {@link Keyspace#withTimeout}
   */
  public AsyncKeyspace withTimeout(Duration timeout) {
    return new AsyncKeyspace(scope.withTimeout(timeout));
  }

  /**
   * {@return the same keyspace, with reads that any replica may answer}
   *
   * @param maxStaleness as for {@link Keyspace#withMaxStaleness}
   */
  public AsyncKeyspace withMaxStaleness(Duration maxStaleness) {
    return new AsyncKeyspace(scope.withMaxStaleness(maxStaleness));
  }

  /**
   * {@return the future of {@link Keyspace#get}}
   *
   * @param key the key to read
   */
  public CompletableFuture<Optional<Entry>> get(byte[] key) {
    return scope.submit(() -> Reads.get(key, scope.maxStaleness()));
  }

  /**
   * {@return the future of {@link Keyspace#multiGet}}
   *
   * @param keys up to 10,000
   */
  public CompletableFuture<List<KeyResult>> multiGet(List<byte[]> keys) {
    return scope.submit(() -> new MultiGet(keys, scope.maxStaleness()));
  }

  /**
   * {@return the future of {@link Keyspace#put}}
   *
   * @param key the key to set
   * @param value its new value
   * @param options a condition and an expiry
   */
  public CompletableFuture<Long> put(byte[] key, byte[] value, WriteOption... options) {
    return scope.submit(() -> Writes.put(key, value, options));
  }

  /**
   * {@return the future of {@link Keyspace#delete}}
   *
   * @param key the key to remove
   * @param options a condition
   */
  public CompletableFuture<Void> delete(byte[] key, WriteOption... options) {
    return scope.submit(() -> Writes.delete(key, options));
  }

  /**
   * {@return the future of {@link Keyspace#increment}}
   *
   * @param key the counter's key
   * @param delta what to add
   * @param options a condition and an expiry
   */
  public CompletableFuture<WriteResult> increment(byte[] key, long delta, WriteOption... options) {
    return scope.submit(() -> Writes.increment(key, delta, options));
  }

  /**
   * {@return the future of {@link Keyspace#touch}}
   *
   * @param key the key to change
   * @param options a condition and an expiry
   */
  public CompletableFuture<OptionalLong> touch(byte[] key, WriteOption... options) {
    return scope.submit(() -> Writes.touch(key, options));
  }

  /**
   * {@return the future of {@link Keyspace#batch}}
   *
   * @param writes up to 10,000, in one group
   */
  public CompletableFuture<List<WriteResult>> batch(List<Write> writes) {
    return scope.submit(() -> Writes.batch(writes));
  }

  /**
   * {@return the future of {@link Keyspace#deleteRange}}
   *
   * @param range which must have a bound
   */
  public CompletableFuture<Void> deleteRange(Range range) {
    return scope.submit(() -> RangeDelete.of(range));
  }

  /** {@return the future of {@link Keyspace#deleteAll}} */
  public CompletableFuture<Void> deleteAll() {
    return scope.submit(RangeDelete::all);
  }

  /**
   * {@return the future of {@link Keyspace#scanPage}}
   *
   * @param range the keys to read
   * @param options with the last page's cursor, unless this is the first
   */
  public CompletableFuture<Page> scanPage(Range range, ScanOptions options) {
    return scope.submit(() -> Reads.page(range, options, scope.maxStaleness()));
  }

  /**
   * {@return the future of {@link Keyspace#layout}}
   *
   * @param range the keys that several scans are to share
   */
  public CompletableFuture<Layout> layout(Range range) {
    return scope.submit(() -> Reads.layout(range));
  }
}
