package dev.kaiso;

/** The cause of a {@link KaisoException}. Later releases may add more. */
public enum ErrorCode {
  /** A write's condition does not hold. {@link KaisoException#currentVersion()} has the key's version. */
  CONDITION_FAILED,
  /** An increment met a value that is not a counter. */
  NOT_A_COUNTER,
  /** An increment would leave the range of a {@code long}. */
  OVERFLOW,
  /** The request or a setting must be fixed. */
  INVALID,
  /** A size or a count is past the limit that {@link KaisoException#limit()} names. */
  LIMIT_EXCEEDED,
  /** No keyspace has this name. */
  UNKNOWN_KEYSPACE,
  /** No agent could be reached, or the shard has no leader. */
  UNAVAILABLE,
  /** The queue or the quota that {@link KaisoException#limit()} names is full. */
  OVERLOADED,
  /** The cluster has no room for the write. */
  NO_SPACE,
  /** A write was resent after the shard had forgotten the first attempt's result. */
  SESSION_EXPIRED,
  /** Stored bytes failed their checksum. */
  CORRUPT,
  /** The client's token or certificate is missing, unknown, revoked or expired. */
  UNAUTHENTICATED,
  /** The client may not make this call on this keyspace. */
  PERMISSION_DENIED,
  /** An agent's certificate is not to be trusted, or it has none. The message says why. */
  CERTIFICATE,
  /** The agent does not know the call, or the keyspace needs a newer client. */
  UNSUPPORTED,
  /** A fault in the agent, or a cause that this client does not know. */
  INTERNAL,
  /** The deadline passed before any attempt had failed. See also {@link KaisoException#timedOut()}. */
  TIMEOUT,
  /** The calling thread was interrupted, or the scan or the load was closed. */
  CANCELLED,
  /** The client is closed. */
  CLOSED
}
