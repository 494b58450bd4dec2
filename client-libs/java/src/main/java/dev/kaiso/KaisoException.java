package dev.kaiso;

import java.util.Optional;
import java.util.OptionalInt;

/** A failed call. A failed write changed nothing, unless {@link #mayHaveApplied()} is true. */
public final class KaisoException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** The details. */
  private final Failure failure;

  KaisoException(Failure failure) {
    super(failure.message() + (failure.mayHaveApplied() ? " (the write may have been applied)" : ""));
    this.failure = failure;
  }

  static KaisoException invalid(String message) {
    return new KaisoException(Failure.of(ErrorCode.INVALID, message));
  }

  /** {@return the cause} If the call ran out of time while it was retrying, that is what it last met. */
  public ErrorCode code() {
    return failure.code();
  }

  /** {@return whether the call's deadline passed} */
  public boolean timedOut() {
    return failure.timedOut();
  }

  /**
   * {@return whether the write may have taken effect, or may yet} That is so once any attempt went unanswered,
   * whatever later attempts were told. Calling again is a new write, so first read the key, or use a condition.
   */
  public boolean mayHaveApplied() {
    return failure.mayHaveApplied();
  }

  /** {@return the name of the limit that was reached, such as {@code value_bytes}} */
  public Optional<String> limit() {
    return Optional.of(failure.detail().getLimit()).filter(name -> !name.isEmpty());
  }

  /** {@return with {@link ErrorCode#CONDITION_FAILED}, the key's version, or 0 if it is absent} */
  public long currentVersion() {
    return failure.detail().getCurrentVersion();
  }

  /** {@return the position of the write of a batch, or the key of a {@code multiGet}, that failed the call} */
  public OptionalInt batchIndex() {
    return failure.detail().hasBatchIndex() ? OptionalInt.of(failure.detail().getBatchIndex()) : OptionalInt.empty();
  }

  KaisoException at(int index) {
    return new KaisoException(failure.at(index));
  }

  Failure failure() {
    return failure;
  }
}
