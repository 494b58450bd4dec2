package dev.kaiso.loadgen;

import dev.kaiso.AsyncKeyspace;
import dev.kaiso.Entry;
import dev.kaiso.Keyspace;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;

/** Goes round its operations, with one call under way. A round's future gives the number of calls that it made. */
final class Caller {
  private final Keyspace blocking;
  private final AsyncKeyspace async;
  private final long[] operations;
  private final byte[] value;
  private int position;

  Caller(Keyspace keyspace, long[] operations, int valueBytes) {
    blocking = keyspace;
    async = keyspace.async();
    this.operations = operations;
    value = new byte[valueBytes];
  }

  /** Makes blocking calls on a new thread until a time of {@link System#nanoTime}. */
  CompletableFuture<Long> thread(long end) {
    return CompletableFuture.supplyAsync(() -> {
      long calls = 0;
      for (; calls == 0 || System.nanoTime() - end < 0; calls++) {
        long operation = next();
        if (isPut(operation)) {
          blocking.put(Values.key(operation), newValue(operation));
        } else {
          verify(operation, blocking.get(Values.key(operation)));
        }
      }
      return calls;
    }, task -> new Thread(task).start());
  }

  /** Starts each asynchronous call from the completion of the last. */
  CompletableFuture<Long> chain(long end) {
    CompletableFuture<Long> done = new CompletableFuture<>();
    link(1, end, done);
    return done;
  }

  private void link(long calls, long end, CompletableFuture<Long> done) {
    long operation = next();
    CompletableFuture<?> call = isPut(operation)
        ? async.put(Values.key(operation), newValue(operation))
        : async.get(Values.key(operation)).thenAccept(entry -> verify(operation, entry));
    call.whenComplete((result, failure) -> {
      if (failure != null) {
        done.completeExceptionally(failure);
      } else if (System.nanoTime() - end < 0) {
        link(calls + 1, end, done);
      } else {
        done.complete(calls);
      }
    });
  }

  private long next() {
    long operation = operations[position];
    position = (position + 1) % operations.length;
    return operation;
  }

  private static boolean isPut(long operation) {
    return operation < 0;
  }

  private byte[] newValue(long operation) {
    Values.fill(value, operation & Long.MAX_VALUE, ThreadLocalRandom.current().nextLong());
    return value;
  }

  private static void verify(long key, Optional<Entry> entry) {
    if (entry.isEmpty() || !Values.isRight(entry.get().value(), key)) {
      throw new IllegalStateException("verification failed: key k%015x is missing or wrong".formatted(key));
    }
  }
}
