package dev.kaiso;

import dev.kaiso.proto.v1.NodeAddress;
import io.grpc.netty.shaded.io.netty.channel.EventLoop;
import io.grpc.netty.shaded.io.netty.channel.SingleThreadIoEventLoop;
import io.grpc.netty.shaded.io.netty.channel.nio.NioIoHandler;
import io.grpc.netty.shaded.io.netty.util.concurrent.DefaultThreadFactory;
import io.opentelemetry.api.OpenTelemetry;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/**
 * A client's I/O thread, and what it knows of the cluster. That one thread runs the sockets, the timers and all
 * routing and retrying, so nothing behind it needs a lock. Other threads may use only the methods that say so.
 */
final class Engine {
  private static final int CLOSE_PATIENCE_MILLIS = 2000;

  private final EventLoop loop =
      new SingleThreadIoEventLoop(null, new DefaultThreadFactory("kaiso-io", true), NioIoHandler.newFactory());
  private final List<String> seeds;
  private final int maxInFlight;
  private final Dialer dialer;
  private final Telemetry telemetry;
  private final Session session = new Session();
  private final Map<String, Router> routers = new ConcurrentHashMap<>();
  private final Map<String, Agent> agents = new HashMap<>();
  private final Set<Operation<?>> operations = new HashSet<>();
  /** The endpoints in the latest routes. It is null until an agent has answered. */
  private List<String> cluster;
  private boolean stopped;

  Engine(List<String> seeds, int maxInFlight, Dialer dialer, OpenTelemetry providers, double rootTraceRatio) {
    this.seeds = seeds;
    this.maxInFlight = maxInFlight;
    this.dialer = dialer;
    telemetry = new Telemetry(this, providers, rootTraceRatio);
  }

  /** For any thread. */
  Router router(String keyspace) {
    return routers.computeIfAbsent(keyspace, name -> new Router(this, name, telemetry.seriesOf(name)));
  }

  /** For any thread. */
  boolean isCurrentThread() {
    return loop.inEventLoop();
  }

  /** For any thread. Runs a task on the I/O thread, after those that wait, and returns false if that has ended. */
  boolean post(Runnable task) {
    try {
      loop.execute(task);
      return true;
    } catch (RejectedExecutionException e) {
      return false;
    }
  }

  /** For any thread. Returns once the I/O thread has ended, unless it is the caller. */
  void close() {
    post(this::stop);
    if (!isCurrentThread()) {
      loop.terminationFuture().awaitUninterruptibly(2L * CLOSE_PATIENCE_MILLIS);
    }
  }

  Future<?> after(long nanos, Runnable task) {
    return loop.schedule(task, nanos, TimeUnit.NANOSECONDS);
  }

  /** Notes an operation, so that a close can fail it. Returns false if the client is closed. */
  boolean enter(Operation<?> operation) {
    return !stopped && operations.add(operation);
  }

  void leave(Operation<?> operation) {
    operations.remove(operation);
  }

  Connection connect(String endpoint) {
    if (stopped) {
      throw new KaisoException(Failure.CLOSED);
    }
    return dialer.dial(endpoint, this, loop);
  }

  Session session() {
    return session;
  }

  List<String> seeds() {
    return seeds;
  }

  Agent agentAt(String endpoint) {
    return agents.computeIfAbsent(endpoint, absent -> new Agent(this, endpoint, maxInFlight));
  }

  boolean reachedBefore() {
    return cluster != null;
  }

  void rememberCluster(List<NodeAddress> nodes) {
    cluster = nodes.stream().map(NodeAddress::getEndpoint).toList();
  }

  /**
   * Begins with the agent that refused a call, which knows why, and another replica of the call's shard, which knows
   * who leads it. Either may be null. The rest follow in random order, and suspects come last.
   */
  List<Agent> agentsToAsk(Shard target, Agent failed) {
    List<Agent> candidates = new ArrayList<>();
    Stream.concat(seeds.stream(), Stream.ofNullable(cluster).flatMap(List::stream))
        .forEach(endpoint -> candidates.add(agentAt(endpoint)));
    if (reachedBefore()) {
      Collections.shuffle(candidates);
    }
    if (target != null) {
      candidates.add(0, target.replicaAfter(failed));
      candidates.add(0, failed);
      candidates.addAll(target.replicas());
    }
    return candidates.stream().filter(Objects::nonNull).distinct()
        .sorted(Comparator.comparing(Agent::isSuspect)).toList();
  }

  private void stop() {
    if (!stopped) {
      stopped = true;
      List.copyOf(operations).forEach(operation -> operation.abort(call -> Failure.CLOSED));
      telemetry.flush();
      dialer.closeAll();
      endThread(CLOSE_PATIENCE_MILLIS);
    }
  }

  /** Waits for the connections first, since gRPC needs this thread to close them. */
  private void endThread(int patienceMillis) {
    if (dialer.allEnded() || patienceMillis == 0) {
      loop.shutdownGracefully(0, 0, TimeUnit.SECONDS);
    } else {
      after(TimeUnit.MILLISECONDS.toNanos(1), () -> endThread(patienceMillis - 1));
    }
  }
}
