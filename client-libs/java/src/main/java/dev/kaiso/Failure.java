package dev.kaiso;

import dev.kaiso.proto.v1.Error;
import dev.kaiso.proto.v1.Outcome;
import dev.kaiso.proto.v1.Retry;
import java.io.Serializable;
import java.util.concurrent.TimeUnit;

/**
 * Why an attempt or a call failed. Most failures are retried, so they become exceptions only on their way out.
 *
 * @param detail what an agent said of it, or would have said
 */
record Failure(ErrorCode code, String message, boolean mayHaveApplied, boolean timedOut, Error detail)
    implements Serializable {
  static final Failure CLOSED = of(ErrorCode.CLOSED, "the client is closed");
  static final Failure MALFORMED_REPLY =
      of(ErrorCode.UNSUPPORTED, "the agent's reply does not match the request").withOutcome(true);

  static Failure of(ErrorCode code, String message) {
    return new Failure(code, message, false, false, Error.getDefaultInstance());
  }

  static Failure of(Error wire) {
    ErrorCode code = switch (wire.getCode()) {
      case ERROR_CODE_INVALID_REQUEST -> ErrorCode.INVALID;
      case ERROR_CODE_LIMIT_EXCEEDED -> ErrorCode.LIMIT_EXCEEDED;
      case ERROR_CODE_UNKNOWN_KEYSPACE -> ErrorCode.UNKNOWN_KEYSPACE;
      case ERROR_CODE_CONDITION_FAILED -> ErrorCode.CONDITION_FAILED;
      case ERROR_CODE_NOT_A_COUNTER -> ErrorCode.NOT_A_COUNTER;
      case ERROR_CODE_OVERFLOW -> ErrorCode.OVERFLOW;
      case ERROR_CODE_WRONG_SHARD, ERROR_CODE_NOT_LEADER, ERROR_CODE_UNAVAILABLE -> ErrorCode.UNAVAILABLE;
      case ERROR_CODE_OVERLOADED -> ErrorCode.OVERLOADED;
      case ERROR_CODE_NO_SPACE -> ErrorCode.NO_SPACE;
      case ERROR_CODE_DEADLINE_EXCEEDED -> ErrorCode.TIMEOUT;
      case ERROR_CODE_SESSION_EXPIRED -> ErrorCode.SESSION_EXPIRED;
      case ERROR_CODE_CORRUPT -> ErrorCode.CORRUPT;
      case ERROR_CODE_UNAUTHENTICATED -> ErrorCode.UNAUTHENTICATED;
      case ERROR_CODE_PERMISSION_DENIED -> ErrorCode.PERMISSION_DENIED;
      case ERROR_CODE_UNSUPPORTED -> ErrorCode.UNSUPPORTED;
      default -> ErrorCode.INTERNAL;
    };
    boolean mayHaveApplied = wire.getOutcome() != Outcome.OUTCOME_NOT_APPLIED;
    return new Failure(code, wire.getMessage(), mayHaveApplied, code == ErrorCode.TIMEOUT, wire);
  }

  static Failure pastLimit(ErrorCode code, String limit, String message) {
    return new Failure(code, message, false, false, Error.newBuilder().setLimit(limit).build());
  }

  /** Returns a failure that newer routes, or time, may cure. */
  static Failure unreachable(String message) {
    Error detail = Error.newBuilder().setRetry(Retry.RETRY_AFTER_NEW_ROUTES).build();
    return new Failure(ErrorCode.UNAVAILABLE, message, false, false, detail);
  }

  /** Returns the end of a call that ran out of time, after a last failure that may be null. */
  static Failure timeout(String when, Failure last) {
    if (last == null) {
      return new Failure(ErrorCode.TIMEOUT, "timed out " + when, false, true, Error.getDefaultInstance());
    }
    String message = "timed out " + when + "; the last failure was: " + last.message;
    return new Failure(last.code, message, false, true, last.detail);
  }

  Failure withOutcome(boolean applied) {
    return new Failure(code, message, applied, timedOut, detail);
  }

  Failure at(int index) {
    Error indexed = detail.toBuilder().setBatchIndex(index).build();
    return new Failure(code, "at index " + index + ": " + message, mayHaveApplied, timedOut, indexed);
  }

  boolean retryable() {
    return needsBackoff() || detail.getRetry() == Retry.RETRY_AFTER_NEW_ROUTES;
  }

  boolean needsBackoff() {
    return detail.getRetry() == Retry.RETRY_AFTER_BACKOFF;
  }

  /** Says whether another agent might take the call that this one failed. */
  boolean misrouted() {
    return detail.getRetry() == Retry.RETRY_AFTER_NEW_ROUTES || code == ErrorCode.UNAVAILABLE;
  }

  long retryAfterNanos() {
    long seconds = Math.min(detail.getRetryAfter().getSeconds(), Integer.MAX_VALUE);
    return Math.max(TimeUnit.SECONDS.toNanos(seconds) + detail.getRetryAfter().getNanos(), 0);
  }

  String leaderEndpoint() {
    return detail.getLeaderEndpoint();
  }
}
