package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.IngestRequest;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.function.Supplier;

/**
 * Stores sorted records, which shards write straight into table files. It stays with the keyspace that had the name
 * when it began. Each chunk is atomic, and has the whole timeout; the load as a whole is not atomic.
 *
 * <p>One thread may use it. A bad record throws a {@link KaisoException}, and the load goes on. A failed chunk throws
 * one that ends it, and more may then be stored than the totals say.
 */
public final class Load implements AutoCloseable {
  private final Scope scope;
  private final int parallel;
  private final RoutingKeys routingKeys;
  /** Are the shards, as at the start. */
  private final List<Layout.Part> parts;
  private final Deque<Sent> inFlight = new ArrayDeque<>();

  /** Is what all chunks have in common. */
  private IngestRequest common;
  private Chunk open = new Chunk(ByteString.EMPTY);
  // The latest routing key, and its part.
  private ByteString last = ByteString.EMPTY;
  private int part;
  private LoadTotals totals = LoadTotals.NONE;
  private Failure failure;

  private record Sent(Operation<LoadTotals> operation, Supplier<LoadTotals> outcome) {}

  private Load(Scope scope, IngestRequest request, int parallel, RouteTable routes) {
    this.scope = scope;
    this.parallel = parallel;
    common = request.toBuilder().setKeyspaceId(routes.keyspaceId()).build();
    routingKeys = routes.routingKeys();
    parts = routes.layout(Range.all().checked()).parts();
  }

  static Load begin(Scope scope, LoadOptions options) {
    IngestRequest request = options.newRequest();
    // Cached routes may be from before a swap, and any call to a leader brings them up to date.
    scope.await(Reads.get(new byte[1], null));
    return scope.await(new RouteRead<>(routes -> new Load(scope, request, options.parallel(), routes)));
  }

  /**
   * {@return what a key is sorted by, which may equal the key} Compare these with
   * {@link Arrays#compareUnsigned(byte[], byte[])}. That is the order of a scan.
   *
   * @param key a record's key
   */
  public byte[] sortKey(byte[] key) {
    return routingKeys.of(ByteString.copyFrom(key)).toByteArray();
  }

  /**
   * {@return the key that has a sort key}
   *
   * @param sortKey from {@link #sortKey}
   */
  public byte[] keyOf(byte[] sortKey) {
    return Arrays.copyOfRange(sortKey, Math.min(routingKeys.hashBytes(), sortKey.length), sortKey.length);
  }

  /**
   * Lets nodes write the load straight to a tier that can hold it. Call it before {@code add}, or not at all.
   *
   * @param bytes about the size of all of its keys and values
   */
  public void expect(long bytes) {
    if (bytes < 0) {
      throw KaisoException.invalid("a load's size must not be negative");
    }
    common = common.toBuilder().setExpectedBytes(bytes).build();
  }

  /**
   * Adds a record. It waits while too many chunks are in flight.
   *
   * @param key whose sort key must be above the last one's
   * @param value its value
   * @param expiry {@link WriteOption#expireAt} or {@link WriteOption#neverExpire}; without one, the keyspace's default
   */
  public void add(byte[] key, byte[] value, WriteOption... expiry) {
    add(key, value, 0, expiry);
  }

  /**
   * Adds a record with its version. It waits while too many chunks are in flight.
   *
   * @param key whose sort key must be above the last one's
   * @param value its value
   * @param version counts only with {@link LoadOptions#keepVersions}
   * @param expiry {@link WriteOption#expireAt} or {@link WriteOption#neverExpire}; without one, the keyspace's default
   */
  public void add(byte[] key, byte[] value, long version, WriteOption... expiry) {
    checkRunning();
    ByteString copy = ByteString.copyFrom(key);
    Limits.checkKey(copy);
    Limits.checkValue(value.length);
    long packedExpiry = Chunk.expiryOf(expiry);
    ByteString routingKey = routingKeys.of(copy);
    if (RoutingKeys.ORDER.compare(routingKey, last) <= 0) {
      throw KaisoException.invalid("the key is out of order: a load's sort keys must rise");
    }
    int before = part;
    while (!RoutingKeys.endsAfter(parts.get(part).span().end(), routingKey)) {
      part++;
    }
    if (part != before || !open.hasRoomFor(routingKey.size() + value.length)) {
      seal();
    }
    open.add(routingKey, value, common.getKeepVersions() ? version : 0, packedExpiry);
    last = routingKey;
  }

  /**
   * Sends the last chunk, and waits for all.
   *
   * @return the totals, once every record is durable
   */
  public LoadTotals finish() {
    checkRunning();
    seal();
    while (!inFlight.isEmpty()) {
      awaitOldest();
    }
    return totals;
  }

  /** {@return the totals of the chunks that {@code add} and {@code finish} have waited for} */
  public LoadTotals totals() {
    return totals;
  }

  /** Gives up what {@link #finish} has not waited for. Chunks in flight may still be stored. */
  @Override
  public void close() {
    if (failure == null) {
      stop(Failure.of(ErrorCode.CANCELLED, "the load is closed"));
    }
  }

  private void seal() {
    if (open.isEmpty()) {
      return;
    }
    if (inFlight.size() == parallel) {
      awaitOldest();
    }
    Ingest ingest = new Ingest(open.toRequest(common), routingKeys.hashBytes());
    inFlight.add(new Sent(ingest, orStop(() -> scope.start(ingest))));
    open = new Chunk(RoutingKeys.after(last));
  }

  private void awaitOldest() {
    totals = totals.plus(orStop(inFlight.remove().outcome()));
  }

  private <T> T orStop(Supplier<T> step) {
    try {
      return step.get();
    } catch (KaisoException e) {
      stop(e.failure());
      throw new KaisoException(failure);
    }
  }

  private void stop(Failure cause) {
    failure = cause.withOutcome(true);
    inFlight.forEach(sent -> scope.cancel(sent.operation()));
    inFlight.clear();
  }

  private void checkRunning() {
    if (failure != null) {
      throw new KaisoException(failure);
    }
  }
}
