package dev.kaiso;

import dev.kaiso.proto.v1.Call.RequestCase;
import dev.kaiso.proto.v1.GetRoutesResponse;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/** Caches one keyspace's routes, and searches for newer ones on behalf of all calls that need them. */
final class Router {
  // The least time between two searches, after one that brought news and one that did not.
  private static final long GAP_NANOS = TimeUnit.MILLISECONDS.toNanos(20);
  private static final long FRUITLESS_GAP_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
  /** How long agents may take to hear of a new keyspace. */
  private static final long SPREAD_NANOS = TimeUnit.SECONDS.toNanos(2);

  private final Engine engine;
  private final String name;
  private final Map<RequestCase, Telemetry.Series> series;
  /** The calls to resume when the routes change. */
  private final Set<Call> waiting = new LinkedHashSet<>();
  private RouteTable routes;
  private boolean refreshing;
  private long nextRefresh = System.nanoTime();

  /** What one agent's answer means for the cached routes. */
  enum Verdict {
    NOTHING_NEW,
    NEWS,
    /** The agent has an earlier keyspace, or another cluster's, under the name. */
    DENIAL
  }

  Router(Engine engine, String name, Map<RequestCase, Telemetry.Series> series) {
    this.engine = engine;
    this.name = name;
    this.series = series;
  }

  /** For any thread. */
  Engine engine() {
    return engine;
  }

  /** For any thread. */
  Telemetry.Watch watch(RequestCase kind) {
    return series.get(kind).begin();
  }

  String name() {
    return name;
  }

  /** Is null before the first answer, and while the keyspace is gone. */
  RouteTable routes() {
    return routes;
  }

  void await(Call call) {
    waiting.add(call);
  }

  void forget(Call call) {
    waiting.remove(call);
  }

  /** Starts a search, unless one is on. A failed call's shard and agent, which may be null, say whom to ask first. */
  void refresh(Shard target, Agent failed) {
    if (!refreshing) {
      refreshing = true;
      engine.after(nextRefresh - System.nanoTime(), () -> new Poll(this, engine.agentsToAsk(target, failed)).advance());
    }
  }

  /** Merges an answer into the cached routes. */
  Verdict absorb(GetRoutesResponse answer) {
    long id = answer.getKeyspace().getId();
    if (routes != null && (!answer.getClusterId().equals(routes.clusterId()) || id < routes.keyspaceId())) {
      return Verdict.DENIAL;
    }
    engine.rememberCluster(answer.getNodesList());
    RouteTable merged = RouteTable.merge(engine, routes != null && id == routes.keyspaceId() ? routes : null, answer);
    if (merged == routes) {
      return Verdict.NOTHING_NEW;
    }
    replace(merged);
    return Verdict.NEWS;
  }

  void endWithNews() {
    endRefresh(GAP_NANOS);
  }

  /**
   * Weighs a search that brought no news. One agent's denial proves little, since it may be behind: the keyspace is
   * gone if none knows it, or if most do not although they have had time to hear of it.
   */
  void endWithoutNews(int confirmations, List<Poll.Denial> denials, List<Failure> failures) {
    endRefresh(FRUITLESS_GAP_NANOS);
    if (denials.size() > confirmations
        && (confirmations == 0 || routes != null && routes.ageNanos() > SPREAD_NANOS)) {
      denials.stream().filter(denial -> denial.routes() != null).findFirst()
          .ifPresentOrElse(denial -> adopt(denial.routes()), () -> drop(denials.get(0).failure()));
    } else if (routes == null) {
      drop(summarize(failures));
    }
  }

  private void endRefresh(long gapNanos) {
    refreshing = false;
    nextRefresh = System.nanoTime() + gapNanos;
  }

  private void adopt(GetRoutesResponse answer) {
    engine.rememberCluster(answer.getNodesList());
    replace(RouteTable.merge(engine, null, answer));
  }

  private void replace(RouteTable newer) {
    routes = newer;
    List.copyOf(waiting).forEach(Call::resume);
  }

  private void drop(Failure why) {
    if (routes != null) {
      routes.markGone(why);
      routes = null;
    }
    List.copyOf(waiting).forEach(call -> call.retry(why));
  }

  /**
   * Joins the failures of all endpoints. An agent that has answered, now or before, is worth waiting for. If none ever
   * has, the addresses are most likely wrong.
   */
  private Failure summarize(List<Failure> failures) {
    for (Failure failure : failures) {
      if (failure.needsBackoff() || failure.code() == ErrorCode.CERTIFICATE) {
        return failure;
      }
    }
    String all = failures.stream().map(Failure::message).collect(Collectors.joining("; "));
    return engine.reachedBefore()
        ? Failure.unreachable(all)
        : Failure.of(ErrorCode.UNAVAILABLE,
            all + ": check the address, that the agent is running, and whether it needs TLS");
  }
}
