package dev.kaiso;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;

/**
 * A named set of keys, with blocking calls. A key is 1 byte to 8 KiB of any bytes, and a value 0 to 8 MiB. An
 * acknowledged write is durable, and reads are linearizable.
 *
 * <p>Every call may throw a {@link KaisoException}. An interrupt ends a call with {@link ErrorCode#CANCELLED}, and
 * stays set. Instances are immutable and cheap.
 */
public final class Keyspace {
  private final Scope scope;

  Keyspace(Scope scope) {
    this.scope = scope;
  }

  /** {@return the same keyspace and settings, with calls that return futures} */
  public AsyncKeyspace async() {
    return new AsyncKeyspace(scope);
  }

  /**
   * {@return the same keyspace, with another deadline for each call}
   *
   * @param timeout positive, and counted from the start of a call
   */
  public Keyspace withTimeout(Duration timeout) {
    return new Keyspace(scope.withTimeout(timeout));
  }

  /**
   * {@return the same keyspace, with reads that any replica may answer}
   *
   * @param maxStaleness how far behind the replica may be; zero makes reads linearizable again
   */
  public Keyspace withMaxStaleness(Duration maxStaleness) {
    return new Keyspace(scope.withMaxStaleness(maxStaleness));
  }

  /**
   * {@return a key's entry, or nothing if it is absent or has expired}
   *
   * @param key the key to read
   */
  public Optional<Entry> get(byte[] key) {
    return scope.await(Reads.get(key, scope.maxStaleness()));
  }

  /**
   * Reads keys from all of their shards at once, which is not a snapshot. Keys whose values would take one shard's
   * answer past 32 MiB fail with {@link ErrorCode#LIMIT_EXCEEDED}: ask for those again.
   *
   * @param keys up to 10,000
   * @return a result for each key, in order
   */
  public List<KeyResult> multiGet(List<byte[]> keys) {
    return scope.await(new MultiGet(keys, scope.maxStaleness()));
  }

  /**
   * Stores a value.
   *
   * @param key the key to set
   * @param value its new value
   * @param options a condition and an expiry; without the latter, the key gets the keyspace's default
   * @return the key's new version
   */
  public long put(byte[] key, byte[] value, WriteOption... options) {
    return scope.await(Writes.put(key, value, options));
  }

  /**
   * Removes a key. An absent key is no error, unless a condition says so.
   *
   * @param key the key to remove
   * @param options a condition
   */
  public void delete(byte[] key, WriteOption... options) {
    scope.await(Writes.delete(key, options));
  }

  /**
   * Adds to a counter: a signed 64-bit integer stored as decimal text. An absent key counts from 0.
   *
   * @param key the counter's key
   * @param delta what to add
   * @param options a condition and an expiry; without the latter, the key keeps its own
   * @return the new count and version
   */
  public WriteResult increment(byte[] key, long delta, WriteOption... options) {
    return scope.await(Writes.increment(key, delta, options));
  }

  /**
   * Changes a key's expiry alone.
   *
   * @param key the key to change
   * @param options a condition and an expiry; without the latter, the key gets the keyspace's default
   * @return the key's new version, or nothing if it is absent
   */
  public OptionalLong touch(byte[] key, WriteOption... options) {
    return scope.await(Writes.touch(key, options));
  }

  /**
   * Applies all of the writes or none, in order. Their keys must lie in one group of the keyspace.
   *
   * @param writes up to 10,000, with up to 32 MiB of keys and values
   * @return a result for each write
   */
  public List<WriteResult> batch(List<Write> writes) {
    return scope.await(Writes.batch(writes));
  }

  /**
   * Removes the keys of a range. It takes one atomic step for each shard or, over several groups of a hash keyspace,
   * for each page of keys. Each step has the whole timeout. If it fails part-way, it can be called again.
   *
   * @param range which must have a bound
   */
  public void deleteRange(Range range) {
    scope.await(RangeDelete.of(range));
  }

  /** Removes every key, in the steps of {@link #deleteRange}. */
  public void deleteAll() {
    scope.await(RangeDelete.all());
  }

  /**
   * {@return a scan of a whole range in order, which the caller must close}
   *
   * @param range the keys to read
   */
  public Scan scan(Range range) {
    return scan(range, ScanOptions.defaults());
  }

  /**
   * {@return a scan, which the caller must close} A hash keyspace keeps keys in order only within a group, and reads
   * all of its keys for a range that reaches over several.
   *
   * @param range the keys to read
   * @param options the direction, the limit and more
   */
  public Scan scan(Range range, ScanOptions options) {
    return new Scan(scope, range, options);
  }

  /**
   * {@return one page of a range, for a scan that must be resumable}
   *
   * @param range the keys to read
   * @param options with the last page's cursor, unless this is the first
   */
  public Page scanPage(Range range, ScanOptions options) {
    return scope.await(Reads.page(range, options, scope.maxStaleness()));
  }

  /**
   * {@return a range, divided by the shards that the client knows of}
   *
   * @param range the keys that several scans are to share
   */
  public Layout layout(Range range) {
    return scope.await(Reads.layout(range));
  }

  /**
   * {@return a bulk load, which the caller must finish and close}
   *
   * @param options its ID, what it does with keys that exist, and more
   */
  public Load newLoad(LoadOptions options) {
    return Load.begin(scope, options);
  }
}
