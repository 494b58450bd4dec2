package dev.kaiso;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/**
 * A keyspace and the settings of its calls: where callers' threads hand operations to the engine.
 *
 * @param maxStaleness null for linearizable reads
 */
record Scope(Router router, Callbacks callbacks, long timeoutNanos, com.google.protobuf.Duration maxStaleness) {
  /** Keeps sums of times far from overflow, and is still 73 years. */
  private static final long LONGEST_NANOS = Long.MAX_VALUE / 4;

  static long nanosOf(Duration timeout) {
    long nanos = Math.min(TimeUnit.NANOSECONDS.convert(timeout), LONGEST_NANOS);
    Limits.checkPositive("a timeout", nanos);
    return nanos;
  }

  Scope withTimeout(Duration timeout) {
    return new Scope(router, callbacks, nanosOf(timeout), maxStaleness);
  }

  Scope withMaxStaleness(Duration staleness) {
    if (staleness.isNegative()) {
      throw KaisoException.invalid("maxStaleness must not be negative");
    }
    return new Scope(router, callbacks, timeoutNanos, staleness.isZero() ? null : Wire.duration(staleness));
  }

  <T> T await(Operation<T> operation) {
    return start(operation).get();
  }

  /** Starts a blocking call, and returns what waits for it. */
  <T> Supplier<T> start(Operation<T> operation) {
    if (router.engine().isCurrentThread()) {
      throw new IllegalStateException("a blocking call on the client's I/O thread would never end: "
          + "use async(), or a callbackExecutor with threads of its own");
    }
    if (Thread.currentThread().isInterrupted()) {
      throw new KaisoException(Failure.of(ErrorCode.CANCELLED, "interrupted before the call was sent"));
    }
    var ended = new CompletableFuture<Void>();
    operation.submit(router, timeoutNanos, () -> ended.complete(null));
    return () -> outcome(operation, ended);
  }

  private <T> T outcome(Operation<T> operation, CompletableFuture<Void> ended) {
    try {
      ended.get();
    } catch (InterruptedException e) {
      // Only the engine knows whether a write has left, so the call still ends there.
      cancel(operation);
      ended.join();
      Thread.currentThread().interrupt();
    } catch (ExecutionException e) {
      throw new AssertionError("it is never completed with an exception", e);
    }
    if (operation.failure() != null) {
      throw new KaisoException(operation.failure());
    }
    return operation.value();
  }

  <T> CompletableFuture<T> submit(Supplier<Operation<T>> checked) {
    Operation<T> operation;
    try {
      operation = checked.get();
      callbacks.admit(operation);
    } catch (KaisoException e) {
      return CompletableFuture.failedFuture(e);
    }
    CompletableFuture<T> future = new CompletableFuture<>() {
      @Override
      public boolean cancel(boolean mayInterruptIfRunning) {
        boolean cancelled = super.cancel(mayInterruptIfRunning);
        Scope.this.cancel(operation);
        return cancelled;
      }
    };
    operation.submit(router, timeoutNanos, () -> callbacks.complete(future, operation));
    return future;
  }

  void cancel(Operation<?> operation) {
    router.engine().post(operation::cancel);
  }
}
