package dev.kaiso;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.atomic.AtomicLong;

/** Bounds the unfinished asynchronous calls, and completes their futures away from the I/O thread. Thread-safe. */
final class Callbacks {
  private static final int OVERHEAD_BYTES = 1 << 10;

  /** Starts no thread until it is used. A fork-join pool adds one for each that waits on a future. */
  private final ForkJoinPool ownPool =
      new ForkJoinPool(Runtime.getRuntime().availableProcessors(), Callbacks::newThread, null, true);
  private final Executor executor;
  private final long maxPendingBytes;
  private final AtomicLong pendingBytes = new AtomicLong();

  /** Takes a pool of its own if the executor is null. */
  Callbacks(Executor executor, long maxPendingBytes) {
    this.executor = executor == null ? ownPool : executor;
    this.maxPendingBytes = maxPendingBytes;
  }

  /** Counts an operation until it is completed, or throws. One that is alone passes, whatever its size. */
  void admit(Operation<?> operation) {
    long bytes = weight(operation);
    long before = pendingBytes.getAndAdd(bytes);
    if (before > 0 && before + bytes > maxPendingBytes) {
      pendingBytes.addAndGet(-bytes);
      throw new KaisoException(Failure.pastLimit(ErrorCode.OVERLOADED, "client_queue",
          "the client's unfinished calls fill maxPendingBytes, which is " + maxPendingBytes
              + ": wait for some before starting more"));
    }
  }

  <T> void complete(CompletableFuture<T> future, Operation<T> operation) {
    Runnable completion = () -> {
      pendingBytes.addAndGet(-weight(operation));
      if (operation.failure() == null) {
        future.complete(operation.value());
      } else {
        future.completeExceptionally(new KaisoException(operation.failure()));
      }
    };
    try {
      executor.execute(completion);
    } catch (RejectedExecutionException e) {
      completion.run(); // A future must end, even if its executor has.
    }
  }

  void close() {
    ownPool.shutdown();
  }

  private static long weight(Operation<?> operation) {
    return operation.bytes() + OVERHEAD_BYTES;
  }

  private static ForkJoinWorkerThread newThread(ForkJoinPool pool) {
    ForkJoinWorkerThread thread = new ForkJoinWorkerThread(pool) {};
    thread.setName("kaiso-callback");
    return thread;
  }
}
