package dev.kaiso;

import dev.kaiso.proto.v1.GetRoutesResponse;
import dev.kaiso.proto.v1.Partitioning;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * Asks agents in turn until one has news of a keyspace, so that a stale one cannot hold the client back. Once the
 * routes are confirmed it waits for no silent agent, but a late answer is still merged.
 */
final class Poll {
  /** How long an agent may be silent before the next one is asked too. */
  private static final long ASK_NEXT_NANOS = TimeUnit.MILLISECONDS.toNanos(100);
  /** How many agents must have no news before a poll gives up. */
  private static final int ENOUGH_ANSWERS = 3;
  private static final Set<ErrorCode> DENYING =
      Set.of(ErrorCode.UNKNOWN_KEYSPACE, ErrorCode.UNAUTHENTICATED, ErrorCode.PERMISSION_DENIED);

  private final Router router;
  private final Queue<Agent> unasked;
  private final List<Denial> denials = new ArrayList<>();
  private final List<Failure> failures = new ArrayList<>();
  private int confirmations;
  private boolean news;
  private int awaited;
  private Future<?> askNext;
  private boolean ended;

  /** An agent's word against the cached keyspace: either the routes of another, or why it gives none. */
  record Denial(GetRoutesResponse routes, Failure failure) {}

  Poll(Router router, List<Agent> agents) {
    this.router = router;
    unasked = new ArrayDeque<>(agents);
  }

  /** Asks the next agent, or ends the poll, or goes on waiting. */
  void advance() {
    if (ended) {
      return;
    }
    if (askNext != null) {
      askNext.cancel(false);
    }
    if (confirmations > 0) {
      unasked.removeIf(agent -> !agent.isResponsive());
    }
    boolean exhausted = unasked.isEmpty() && (awaited == 0 || confirmations > 0);
    ended = news || exhausted || confirmations + denials.size() >= ENOUGH_ANSWERS;
    if (news) {
      router.endWithNews();
    } else if (ended) {
      router.endWithoutNews(confirmations, denials, failures);
    } else if (!unasked.isEmpty()) {
      awaited++;
      RouteQuery.ask(router.engine(), unasked.remove(), router.name(), this::answered);
      askNext = router.engine().after(ASK_NEXT_NANOS, this::advance);
    }
  }

  private void answered(GetRoutesResponse routes, Failure failure) {
    awaited--;
    if (failure != null && DENYING.contains(failure.code())) {
      denials.add(new Denial(null, failure));
    } else if (failure != null) {
      failures.add(failure);
    } else if (routes.getKeyspace().getPartitioning() == Partitioning.UNRECOGNIZED) {
      denials.add(new Denial(null, Failure.of(ErrorCode.UNSUPPORTED,
          "keyspace \"" + router.name() + "\" uses a partitioning that needs a newer client")));
    } else {
      switch (router.absorb(routes)) {
        case NEWS -> news = true;
        case NOTHING_NEW -> confirmations++;
        default -> denials.add(new Denial(routes, null));
      }
    }
    advance();
  }
}
