package dev.kaiso;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;

/**
 * Holds back a shard's calls of one kind while its agent refuses them as overloaded, so that the agent sees about as
 * many as it can take, however many the program makes. After a refusal's pause one call goes, and each answer that is
 * no such refusal lets two more go.
 */
final class Brake {
  /** How many permits must go unused for the brake to let go. */
  private static final int SPARE_PERMITS = 64;

  private final Engine engine;
  // The calls that wait, each with the last moment at which it is worth a permit. Those that were refused before go
  // first, so that none is unlucky for long. Late ones go only when the brake lets go.
  private final Map<Call, Long> again = new LinkedHashMap<>();
  private final Map<Call, Long> fresh = new LinkedHashMap<>();
  private final Map<Call, Long> late = new LinkedHashMap<>();
  /** Is null while calls go freely. */
  private Failure refusal;
  private boolean pausing;
  private int permits;
  private Future<?> timer;

  Brake(Engine engine) {
    this.engine = engine;
  }

  /** Returns null if the call may go now. Otherwise it returns the reason, and calls {@link Call#send} later. */
  Failure hold(Call call, boolean refusedBefore, long deadline) {
    if (refusal == null) {
      return null;
    }
    if (permits > 0) {
      permits--;
      return null;
    }
    // Calls go in order, so under a lasting flood each would otherwise go just before its deadline.
    (refusedBefore ? again : fresh).put(call, deadline - (deadline - System.nanoTime()) / 8);
    return refusal;
  }

  void forget(Call call) {
    again.remove(call);
    fresh.remove(call);
    late.remove(call);
  }

  /** Takes the outcome of an attempt, which is null after a success. */
  void note(Failure failure) {
    if (pausing) {
      return;
    }
    if (failure != null && failure.code() == ErrorCode.OVERLOADED && failure.retryAfterNanos() > 0) {
      refusal = failure;
      pausing = true;
      permits = 0;
      tickLater();
    } else {
      permit();
      permit();
    }
  }

  /** Goes on after the pause too, so that a call which is slow to be answered holds no other back for long. */
  private void tickLater() {
    if (timer != null) {
      timer.cancel(false);
    }
    timer = engine.after(Backoff.spreadNanos(refusal), () -> {
      pausing = false;
      permit();
      if (refusal != null) {
        tickLater();
      }
    });
  }

  private void permit() {
    if (refusal == null) {
      return;
    }
    while (!again.isEmpty() || !fresh.isEmpty()) {
      Map<Call, Long> queue = again.isEmpty() ? fresh : again;
      Call first = queue.keySet().iterator().next();
      long lastMoment = queue.remove(first);
      if (System.nanoTime() - lastMoment < 0) {
        first.send();
        return;
      }
      late.put(first, lastMoment);
    }
    if (++permits > SPARE_PERMITS) {
      refusal = null;
      List<Call> rest = new ArrayList<>(late.keySet());
      rest.forEach(Call::send);
    }
  }
}
