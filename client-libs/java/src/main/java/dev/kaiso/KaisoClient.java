package dev.kaiso;

import io.opentelemetry.api.GlobalOpenTelemetry;
import io.opentelemetry.api.OpenTelemetry;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Executor;

/**
 * A connection to one cluster. Make one and share it: calls that wait at the same moment travel in one message.
 * It connects at its first call, and all of its threads are daemons.
 */
public final class KaisoClient implements AutoCloseable {
  private final Engine engine;
  private final Callbacks callbacks;
  private final long timeoutNanos;

  private KaisoClient(Builder builder) {
    if (builder.endpoints.isEmpty()) {
      throw KaisoException.invalid("no endpoint is given: name an agent as HOST:PORT");
    }
    builder.endpoints.forEach(Dialer::address);
    Tls tls = builder.tls ? new Tls(builder.caFile, builder.certFile, builder.keyFile, builder.serverName) : null;
    timeoutNanos = builder.timeoutNanos;
    engine = new Engine(builder.endpoints, builder.maxInFlight, new Dialer(tls, builder.token, builder.lowPriority),
        Objects.requireNonNullElseGet(builder.openTelemetry, GlobalOpenTelemetry::getOrNoop), builder.rootTraceRatio);
    callbacks = new Callbacks(builder.callbackExecutor, builder.maxPendingBytes);
  }

  /** {@return a builder, which needs at least one endpoint} */
  public static Builder builder() {
    return new Builder();
  }

  /**
   * {@return the keyspace of this name} Whether it exists shows at its first call.
   *
   * @param name the keyspace's name; an empty one means {@code default}
   */
  public Keyspace keyspace(String name) {
    return new Keyspace(new Scope(engine.router(name.isEmpty() ? "default" : name), callbacks, timeoutNanos, null));
  }

  /** Fails the calls under way with {@link ErrorCode#CLOSED}, and ends the connections and threads. Idempotent. */
  @Override
  public void close() {
    engine.close();
    callbacks.close();
  }

  /** The settings of a client. A bad one throws a {@link KaisoException}, at the latest in {@link #build()}. */
  public static final class Builder {
    private List<String> endpoints = List.of();
    private long timeoutNanos = Duration.ofSeconds(10).toNanos();
    private int maxInFlight = 1024;
    private long maxPendingBytes = 256 << 20;
    private Executor callbackExecutor;
    private boolean lowPriority;
    private OpenTelemetry openTelemetry;
    private double rootTraceRatio;
    private boolean tls;
    private Path caFile;
    private Path certFile;
    private Path keyFile;
    private String serverName;
    private String token;

    private Builder() {}

    /**
     * Names the agents to begin with. Any one of them leads to the rest.
     *
     * @param endpoints each as {@code HOST:PORT}
     * @return this builder
     */
    public Builder endpoints(String... endpoints) {
      return endpoints(List.of(endpoints));
    }

    /**
     * Names the agents to begin with. Any one of them leads to the rest.
     *
     * @param endpoints each as {@code HOST:PORT}
     * @return this builder
     */
    public Builder endpoints(Collection<String> endpoints) {
      this.endpoints = List.copyOf(endpoints);
      return this;
    }

    /**
     * Sets the time that a call has for all of its attempts. {@link Keyspace#withTimeout} overrides it.
     *
     * @param timeout positive; 10 seconds by default
     * @return this builder
     */
    public Builder timeout(Duration timeout) {
      timeoutNanos = Scope.nanosOf(timeout);
      return this;
    }

    /**
     * Bounds the small calls under way to each agent. A sixteenth of it bounds the bulk ones. Further calls wait,
     * within their deadline.
     *
     * @param calls positive; 1,024 by default
     * @return this builder
     */
    public Builder maxInFlight(int calls) {
      Limits.checkPositive("maxInFlight", calls);
      maxInFlight = calls;
      return this;
    }

    /**
     * Bounds the memory of unfinished asynchronous calls, each of which counts 1 KiB more than its request. A further
     * one fails at once with {@link ErrorCode#OVERLOADED}.
     *
     * @param bytes positive; 256 MiB by default
     * @return this builder
     */
    public Builder maxPendingBytes(long bytes) {
      Limits.checkPositive("maxPendingBytes", bytes);
      maxPendingBytes = bytes;
      return this;
    }

    /**
     * Chooses where futures complete, and so where their dependent stages run. By default the client has a pool of
     * its own, with a thread for each processor. {@code Runnable::run} saves a handover, but then a stage that waits
     * stops every call of the client.
     *
     * @param executor which the client never shuts down
     * @return this builder
     */
    public Builder callbackExecutor(Executor executor) {
      callbackExecutor = Objects.requireNonNull(executor);
      return this;
    }

    /**
     * Marks all calls as bulk work, which a busy agent refuses before any other.
     *
     * @return this builder
     */
    public Builder lowPriority() {
      lowPriority = true;
      return this;
    }

    /**
     * Chooses where spans and metrics go. By default that is the global instance, if one is set before
     * {@link #build()}.
     *
     * @param providers which the client never shuts down
     * @return this builder
     */
    public Builder openTelemetry(OpenTelemetry providers) {
      openTelemetry = Objects.requireNonNull(providers);
      return this;
    }

    /**
     * Lets a share of the calls outside any span begin a trace. A call inside a sampled span always has a span.
     *
     * @param ratio 0 to 1; 0 by default
     * @return this builder
     */
    public Builder rootTraceRatio(double ratio) {
      if (Double.isNaN(ratio) || ratio < 0 || ratio > 1) {
        throw KaisoException.invalid("rootTraceRatio must be from 0 to 1");
      }
      rootTraceRatio = ratio;
      return this;
    }

    /**
     * Turns on TLS. Without {@link #caFile}, the JVM's trust store decides which agents are trusted.
     *
     * @return this builder
     */
    public Builder tls() {
      tls = true;
      return this;
    }

    /**
     * Turns on TLS, and trusts these authorities alone. The file is read again for each new connection.
     *
     * @param caFile certificates in PEM form
     * @return this builder
     */
    public Builder caFile(Path caFile) {
      this.caFile = Objects.requireNonNull(caFile);
      return tls();
    }

    /**
     * Turns on TLS, and identifies the client by a certificate. The files are read again for each new connection.
     *
     * @param certFile the certificate and any intermediates, in PEM form
     * @param keyFile its unencrypted PKCS #8 key, in PEM form
     * @return this builder
     */
    public Builder certificate(Path certFile, Path keyFile) {
      this.certFile = Objects.requireNonNull(certFile);
      this.keyFile = Objects.requireNonNull(keyFile);
      return tls();
    }

    /**
     * Turns on TLS, and checks agents' certificates against this name in place of each endpoint's host.
     *
     * @param serverName a host name or an IP address
     * @return this builder
     */
    public Builder serverName(String serverName) {
      this.serverName = Objects.requireNonNull(serverName);
      return tls();
    }

    /**
     * Identifies the client by a token. It needs TLS, and appears in no message.
     *
     * @param token white space around it is dropped
     * @return this builder
     */
    public Builder token(String token) {
      this.token = token.strip();
      return this;
    }

    /** {@return a new client, which the caller must close} */
    public KaisoClient build() {
      return new KaisoClient(this);
    }
  }
}
