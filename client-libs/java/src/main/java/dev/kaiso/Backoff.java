package dev.kaiso;

import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** The lengths of pauses. They vary, so that calls and clients do not come back together. */
final class Backoff {
  private static final long FIRST_NANOS = TimeUnit.MILLISECONDS.toNanos(5);
  private static final long MAX_NANOS = TimeUnit.MILLISECONDS.toNanos(500);
  // While a shard is unavailable, so many pauses are this short. They outlast an election, so the call finds the new
  // leader soon.
  private static final int ELECTION_RETRIES = 100;
  private static final long ELECTION_NANOS = TimeUnit.MILLISECONDS.toNanos(80);

  private Backoff() {}

  /** Returns the pause of a call that has failed so many times, last in this way. */
  static long pauseNanos(int failures, Failure last) {
    long ceiling = last.misrouted() && failures <= ELECTION_RETRIES ? ELECTION_NANOS : MAX_NANOS;
    long half = Math.min(FIRST_NANOS << Math.min(failures - 1, 10), ceiling) / 2;
    return last.retryAfterNanos() + half + ThreadLocalRandom.current().nextLong(half);
  }

  /** Returns the pause that a refusal asks for, and up to half as much again. */
  static long spreadNanos(Failure refusal) {
    return refusal.retryAfterNanos() + ThreadLocalRandom.current().nextLong(refusal.retryAfterNanos() / 2 + 1);
  }
}
