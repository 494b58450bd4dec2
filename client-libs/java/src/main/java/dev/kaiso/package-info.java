/**
 * The Java client of Kaiso, a key-value service on tiered storage.
 *
 * <pre>{@code
 * try (KaisoClient client = KaisoClient.builder().endpoints("127.0.0.1:7400").build()) {
 *   Keyspace keyspace = client.keyspace("default");
 *   keyspace.put(key, value, WriteOption.ttl(Duration.ofHours(1)));
 *   Optional<Entry> entry = keyspace.get(key);
 * }
 * }</pre>
 *
 * <p>A {@link dev.kaiso.KaisoClient} holds the connections. A {@link dev.kaiso.Keyspace} makes blocking calls, and
 * an {@link dev.kaiso.AsyncKeyspace} returns futures. All three are safe for any number of threads.
 *
 * <p>A call has one deadline for routing, backoff and every attempt. A write is resent where that can help, and
 * applies once. A failed write changed nothing unless {@link dev.kaiso.KaisoException#mayHaveApplied()} says so.
 *
 * <p>No method keeps an array that it is given, and the caller owns the arrays that it gets. No argument may be null.
 */
package dev.kaiso;
