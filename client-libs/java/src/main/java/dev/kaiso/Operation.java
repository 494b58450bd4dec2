package dev.kaiso;

import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.Reply;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import java.util.function.Function;

/**
 * What a caller asked for: one or more calls under one deadline. The caller's thread makes and submits it. From then
 * until it has ended, it belongs to the I/O thread.
 */
abstract class Operation<T> {
  private final List<Call> calls = new ArrayList<>(1);
  private final RequestCase kind;
  private Router router;
  private Telemetry.Watch watch;
  private long timeoutNanos;
  private long deadline;
  private Future<?> expiry;
  private Runnable onEnd;
  private boolean cancelled;
  private boolean ended;
  private T value;
  private Failure failure;

  /** Takes the kind of its requests, or null if it sends none. */
  Operation(RequestCase kind) {
    this.kind = kind;
  }

  /** Returns an operation of one call. */
  static <T> Operation<T> of(Request request, Function<Reply, T> decode) {
    return new Operation<>(request.kind()) {
      @Override
      long bytes() {
        return request.body().length;
      }

      @Override
      void begin() {
        launch(Call.of(this, request, reply -> succeed(decode.apply(reply)), this::fail));
      }
    };
  }

  /** Returns an operation that has nothing to send. */
  static <T> Operation<T> ofValue(T value) {
    return new Operation<>(null) {
      @Override
      long bytes() {
        return 0;
      }

      @Override
      void begin() {
        succeed(value);
      }
    };
  }

  /** Returns the size of the request, for any thread. */
  abstract long bytes();

  abstract void begin();

  /** Returns the failure that telemetry reports once it has ended, or null. */
  Failure reportedFailure() {
    return failure;
  }

  /** Starts the clock and the work. {@code onEnd} runs once, after the value or the failure is set. */
  final void submit(Router router, long timeoutNanos, Runnable onEnd) {
    this.router = router;
    this.timeoutNanos = timeoutNanos;
    this.onEnd = onEnd;
    deadline = System.nanoTime() + timeoutNanos;
    watch = kind == null ? null : router.watch(kind);
    if (!router.engine().post(this::start)) {
      failure = Failure.CLOSED;
      report();
    }
  }

  final T value() {
    return value;
  }

  /** Is null after a success. */
  final Failure failure() {
    return failure;
  }

  final Router router() {
    return router;
  }

  final Telemetry.Watch watch() {
    return watch;
  }

  /** Is on the scale of {@link System#nanoTime}. */
  final long deadline() {
    return deadline;
  }

  final void launch(Call call) {
    calls.add(call);
    call.attempt();
  }

  /** Gives the whole timeout to a further step, once the calls so far have ended. */
  final void renewDeadline() {
    calls.clear();
    expiry.cancel(false);
    deadline = System.nanoTime() + timeoutNanos;
    watchDeadline();
  }

  final void succeed(T result) {
    end(result, null);
  }

  final void fail(Failure cause) {
    end(null, cause);
  }

  final void cancel() {
    cancelled = true;
    abort(call -> Failure.of(ErrorCode.CANCELLED, "cancelled " + call.activity()));
  }

  final void abort(Function<Call, Failure> cause) {
    for (Call call : List.copyOf(calls)) {
      call.abort(cause.apply(call));
    }
  }

  private void start() {
    if (!router.engine().enter(this)) {
      fail(Failure.CLOSED);
    } else if (cancelled) {
      fail(Failure.of(ErrorCode.CANCELLED, "cancelled before the call was sent"));
    } else {
      watchDeadline();
      begin();
    }
  }

  private void watchDeadline() {
    expiry = router.engine().after(deadline - System.nanoTime(), () -> abort(Call::timeout));
  }

  private void end(T result, Failure cause) {
    if (ended) {
      return;
    }
    ended = true;
    value = result;
    failure = cause;
    if (expiry != null) {
      expiry.cancel(false);
    }
    router.engine().leave(this);
    report();
  }

  private void report() {
    if (watch != null) {
      watch.end(reportedFailure());
    }
    onEnd.run();
  }
}
