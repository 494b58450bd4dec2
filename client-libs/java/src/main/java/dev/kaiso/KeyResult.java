package dev.kaiso;

import java.util.Optional;

/** The outcome for one key of {@link Keyspace#multiGet}. */
public final class KeyResult {
  private final Entry entry;
  private final Failure failure;

  KeyResult(Entry entry, Failure failure) {
    this.entry = entry;
    this.failure = failure;
  }

  /**
   * {@return the key's entry, or nothing if it is absent}
   *
   * @throws KaisoException if this key could not be read
   */
  public Optional<Entry> entry() {
    if (failure != null) {
      throw new KaisoException(failure);
    }
    return Optional.ofNullable(entry);
  }

  /** {@return what {@link #entry()} would throw, if anything} */
  public Optional<KaisoException> error() {
    return Optional.ofNullable(failure).map(KaisoException::new);
  }
}
