package dev.kaiso;

import dev.kaiso.proto.v1.Reply;
import dev.kaiso.proto.v1.WriteId;
import java.util.concurrent.Future;
import java.util.function.Consumer;

/** One request on its way through routing, attempts and backoff. */
abstract class Call {
  private final Operation<?> operation;
  private final Router router;
  private boolean ended;

  // The latest attempt. The routes and the target are null if it did not get that far.
  private RouteTable routes;
  private Request request;
  private Shard target;
  private Brake brake;
  private Agent agent;

  // Where it waits, if not in its router.
  private Lane.Ticket ticket;
  private Future<?> backoff;
  private boolean braked;

  private int failures;
  private Failure lastFailure;
  /** Had the latest attempt, if another agent may do better. */
  private Agent refuser;
  /** Says that the latest attempt followed a redirect without a pause. */
  private boolean hurried;
  /** Counts the attempts that were given up for lack of an answer. */
  private int departures;

  private boolean mayHaveApplied;
  /** Is set when a write is sent, and kept for as long as it may have been applied. */
  private long sequence;
  private long firstSent;

  Call(Operation<?> operation) {
    this.operation = operation;
    router = operation.router();
  }

  /** Returns a call that sends the same request in each attempt. */
  static Call of(Operation<?> operation, Request fixed, Consumer<Reply> onReply, Consumer<Failure> onFailure) {
    return new Call(operation) {
      @Override
      Request prepare(RouteTable table) {
        return fixed;
      }

      @Override
      void replied(Reply reply) {
        end();
        onReply.accept(reply);
      }

      @Override
      void failed(Failure failure) {
        onFailure.accept(failure);
      }
    };
  }

  /** Returns the request of an attempt under these routes, or null once it has called {@link #end}. */
  abstract Request prepare(RouteTable table);

  /** Takes a reply of the request's kind. It must call {@link #end} or {@link #retry}. */
  abstract void replied(Reply reply);

  /** Takes the final failure, after the call's end. */
  abstract void failed(Failure failure);

  final void attempt() {
    target = null;
    routes = router.routes();
    if (routes == null) {
      router.await(this);
      router.refresh(null, null);
      return;
    }
    request = prepare(routes);
    if (request == null) {
      return;
    }
    target = routes.shardAt(request.position());
    if (target == null) {
      retry(Failure.unreachable("no agent is known to hold this part of keyspace \"" + router.name() + "\""));
      return;
    }
    brake = target.brakeFor(request);
    Failure overload = brake.hold(this, failures > 0, operation.deadline());
    if (overload == null) {
      send();
    } else {
      braked = true;
      lastFailure = overload;
    }
  }

  final void send() {
    stopWaiting();
    boolean isRetry = agent != null;
    agent = request.anyReplica() ? target.replicaAfter(agent) : target.pickAgent(refuser);
    operation.watch().attempt(agent, isRetry);
    ticket = agent.laneFor(request).add(this);
  }

  /** Returns the attempt as it goes on the wire. From here on it may be applied. */
  final Wire.Envelope seal(long id, long now) {
    WriteId writeId = null;
    if (request.isWrite()) {
      Session session = router.engine().session();
      boolean resent = sequence != 0;
      if (!resent) {
        sequence = session.begin();
        firstSent = now;
      }
      writeId = resent ? session.resend(sequence, now - firstSent) : session.send(sequence);
    }
    return Wire.Envelope.of(
        id, operation.deadline() - now, operation.watch().traceParent(), request, target.requestSuffix(), writeId);
  }

  /** Ends the attempt with the agent's reply. */
  final void answer(Reply reply) {
    if (reply.hasError()) {
      refuse(Failure.of(reply.getError()));
    } else if (Wire.kindOf(reply) != request.kind()) {
      refuse(Failure.MALFORMED_REPLY);
    } else {
      ticket = null;
      brake.note(null);
      if (!request.anyReplica()) {
        target.setLeader(agent);
      }
      replied(reply);
    }
  }

  /** Ends the attempt with a failure. */
  final void refuse(Failure failure) {
    ticket = null;
    brake.note(failure);
    mayHaveApplied |= failure.mayHaveApplied() && request.isWrite();
    if (!mayHaveApplied) {
      // A refused write comes again as a new one, so that its backoff does not make shards keep the results of all
      // later writes.
      endSequence();
    }
    retry(failure);
  }

  /** Makes another attempt once that is worth it, or fails the call. */
  final void retry(Failure failure) {
    stopWaiting();
    if (!failure.retryable()) {
      abort(failure.timedOut() && lastFailure != null ? Failure.timeout("at " + agent, lastFailure) : failure);
      return;
    }
    failures++;
    lastFailure = failure;
    refuser = null;
    boolean awaitsRoutes = false;
    if (routes != null && failure.misrouted()) {
      if (target != null) {
        refuser = agent;
        target.noteRefusal(agent, failure.leaderEndpoint().isEmpty()
            ? null : router.engine().agentAt(failure.leaderEndpoint()));
      }
      if (routes == router.routes()) {
        router.refresh(target, refuser);
      }
      awaitsRoutes = failure.retryAfterNanos() == 0;
    }
    // Two agents that name each other must not make the call spin.
    hurried = !hurried && !failure.leaderEndpoint().isEmpty() && failure.retryAfterNanos() == 0;
    if (hurried || awaitsRoutes && routes != router.routes()) {
      resume();
      return;
    }
    backoff = router.engine().after(Backoff.pauseNanos(failures, failure), this::resume);
    if (awaitsRoutes) {
      router.await(this);
    }
  }

  /** Goes on after a pause, or a change of routes. */
  final void resume() {
    stopWaiting();
    if (routes != null && routes.gone() != null) {
      abort(routes.gone());
    } else {
      attempt();
    }
  }

  /** Fails the call wherever it waits, unless it has ended. */
  final void abort(Failure failure) {
    if (ended) {
      return;
    }
    if (ticket != null) {
      mayHaveApplied |= ticket.withdraw() && request.isWrite();
      if (failure.timedOut() && failure.code() != ErrorCode.OVERLOADED) {
        // The agent may be frozen, and this call too short-lived for its lane to notice.
        agent.suspect();
        router.refresh(target, agent);
      }
      ticket = null;
    }
    stopWaiting();
    end();
    failed(failure.withOutcome(mayHaveApplied));
  }

  final void end() {
    ended = true;
    endSequence();
  }

  /**
   * Leaves an agent that is slow to answer, if another should now take the call. One that needs the leader gains
   * nothing by leaving a leader that is merely slow.
   */
  final void reconsider(boolean askForRoutes) {
    RouteTable latest = router.routes();
    Shard shard = latest == null ? null : latest.shardAt(request.position());
    Agent other = null;
    if (shard != null) {
      other = request.anyReplica() ? shard.replicaAfter(agent) : shard.leader();
    }
    if (latest == null || other != null && other != agent && other.isResponsive()) {
      departures++;
      refuse(Failure.unreachable("no answer from " + agent).withOutcome(ticket.withdraw()));
    } else if (askForRoutes) {
      router.refresh(shard, agent);
    }
  }

  final int departures() {
    return departures;
  }

  final Failure timeout() {
    return Failure.timeout(activity(), lastFailure);
  }

  final String activity() {
    if (ticket != null) {
      return ticket.isHeldBack() ? "while too many calls were in flight to " + agent : "while waiting for " + agent;
    }
    if (backoff != null || braked) {
      return "while waiting to retry";
    }
    return "while asking " + String.join(", ", router.engine().seeds()) + " for routes";
  }

  private void stopWaiting() {
    router.forget(this);
    if (braked) {
      braked = false;
      brake.forget(this);
    }
    if (backoff != null) {
      backoff.cancel(false);
      backoff = null;
    }
  }

  private void endSequence() {
    if (sequence != 0) {
      router.engine().session().end(sequence);
      sequence = 0;
    }
  }
}
