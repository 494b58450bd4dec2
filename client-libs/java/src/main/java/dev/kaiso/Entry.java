package dev.kaiso;

import java.time.Instant;
import java.util.Optional;

/** A stored value. Its arrays belong to the caller, and are not copied again. */
public final class Entry {
  private final byte[] key;
  private final byte[] value;
  private final long version;
  private final Instant expiresAt;

  Entry(byte[] key, dev.kaiso.proto.v1.Entry wire) {
    this.key = key;
    value = wire.getValue().toByteArray();
    version = wire.getVersion();
    expiresAt = wire.hasExpiresAt()
        ? Instant.ofEpochSecond(wire.getExpiresAt().getSeconds(), wire.getExpiresAt().getNanos())
        : null;
  }

  /** {@return the key} */
  public byte[] key() {
    return key;
  }

  /** {@return the value, which is empty in a scan of keys only} */
  public byte[] value() {
    return value;
  }

  /** {@return the version, which is never 0} A key's version only grows, also across deletion. */
  public long version() {
    return version;
  }

  /** {@return when the key expires, or nothing if it does not} */
  public Optional<Instant> expiresAt() {
    return Optional.ofNullable(expiresAt);
  }

  @Override
  public String toString() {
    return "Entry[" + value.length + " bytes, version=" + version + ", expiresAt=" + expiresAt + "]";
  }
}
