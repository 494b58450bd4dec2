package dev.kaiso;

import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.EventLoop;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioSocketChannel;
import java.net.InetSocketAddress;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Makes a connection for each stream and each request for routes. None is used after a failure, so that gRPC's own
 * backoff never delays the return to a restarted agent.
 */
final class Dialer {
  private static final Pattern ENDPOINT = Pattern.compile("(?:\\[([^\\s\\[\\]]+)]|([^\\s:/@,\\[\\]]+)):(\\d{1,5})");
  private static final int MAX_PORT = 65_535;
  private static final int KEEPALIVE_SECONDS = 10;
  private static final int KEEPALIVE_TIMEOUT_SECONDS = 20;
  /** A fixed window turns off gRPC's bandwidth probe, which costs a ping for nearly every message of a busy stream. */
  private static final int WINDOW_BYTES = 4 << 20;

  private final Tls tls;
  private final Metadata headers = new Metadata();
  private final Set<ManagedChannel> channels = new HashSet<>();

  /** TLS and the token may be null. */
  Dialer(Tls tls, String token, boolean lowPriority) {
    this.tls = tls;
    if (token != null) {
      if (tls == null) {
        throw KaisoException.invalid("a token needs TLS, or anyone on the network could read it: set caFile or tls");
      }
      if (!token.matches("[!-~]+")) {
        throw KaisoException.invalid("the token is empty, or has a character that no token has");
      }
      headers.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
    }
    if (lowPriority) {
      headers.put(Metadata.Key.of("kaiso-priority", Metadata.ASCII_STRING_MARSHALLER), "low");
    }
  }

  static InetSocketAddress address(String endpoint) {
    return parse(endpoint).orElseThrow(() -> KaisoException.invalid(
        "endpoint \"" + endpoint + "\" is not of the form HOST:PORT, such as 127.0.0.1:7400"));
  }

  static Optional<InetSocketAddress> parse(String endpoint) {
    Matcher parts = ENDPOINT.matcher(endpoint);
    if (!parts.matches() || Integer.parseInt(parts.group(3)) > MAX_PORT) {
      return Optional.empty();
    }
    String host = parts.group(1) == null ? parts.group(2) : parts.group(1);
    return Optional.of(InetSocketAddress.createUnresolved(host, Integer.parseInt(parts.group(3))));
  }

  Connection dial(String endpoint, Engine engine, EventLoop loop) {
    InetSocketAddress address = address(endpoint);
    ManagedChannel channel;
    try {
      NettyChannelBuilder builder = NettyChannelBuilder
          .forAddress(address.getHostString(), address.getPort(),
              tls == null ? InsecureChannelCredentials.create() : tls.credentials())
          .eventLoopGroup(loop).channelType(NioSocketChannel.class).executor(engine::post)
          .proxyDetector(target -> null).disableServiceConfigLookUp().disableRetry()
          .keepAliveTime(KEEPALIVE_SECONDS, TimeUnit.SECONDS)
          .keepAliveTimeout(KEEPALIVE_TIMEOUT_SECONDS, TimeUnit.SECONDS)
          .flowControlWindow(WINDOW_BYTES).maxInboundMessageSize(Limits.MESSAGE_BYTES);
      if (tls != null) {
        tls.authority().ifPresent(builder::overrideAuthority);
      }
      channel = builder.build();
    } catch (IllegalArgumentException e) {
      throw KaisoException.invalid("cannot connect to " + endpoint + ": " + e.getMessage());
    }
    channels.removeIf(ManagedChannel::isTerminated);
    channels.add(channel);
    return new Connection(endpoint, channel, headers);
  }

  void closeAll() {
    channels.forEach(ManagedChannel::shutdownNow);
  }

  boolean allEnded() {
    return channels.stream().allMatch(ManagedChannel::isTerminated);
  }
}
