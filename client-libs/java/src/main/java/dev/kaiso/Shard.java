package dev.kaiso;

import java.util.List;
import java.util.concurrent.ThreadLocalRandom;

/** Where the calls for a range of routing keys go. */
final class Shard {
  private final Engine engine;
  private final byte[] requestSuffix;
  private final List<Agent> replicas;
  /** Keeps kinds apart, since a full queue of writes or of bulk calls leaves room for the rest. */
  private final Brake[] brakes = new Brake[4];
  /** Is a belief, and null once the agent that it named has refused a call. */
  private Agent leader;

  /** There must be a replica. */
  Shard(Engine engine, byte[] requestSuffix, List<Agent> replicas) {
    this.engine = engine;
    this.requestSuffix = requestSuffix;
    this.replicas = replicas;
  }

  byte[] requestSuffix() {
    return requestSuffix;
  }

  List<Agent> replicas() {
    return replicas;
  }

  Brake brakeFor(Request request) {
    int kind = (request.isWrite() ? 1 : 0) + (request.isBulk() ? 2 : 0);
    if (brakes[kind] == null) {
      brakes[kind] = new Brake(engine);
    }
    return brakes[kind];
  }

  Agent leader() {
    return leader;
  }

  void setLeader(Agent agent) {
    leader = agent;
  }

  /** Takes an agent's word, which may be out of date or null, if the present belief is no use. */
  void suggestLeader(Agent named) {
    if (named != null && (leader == null || leader.isSuspect()) && named.isResponsive()) {
      leader = named;
    }
  }

  /** Notes that an agent refused a call, and whom it named as the leader, if anyone. */
  void noteRefusal(Agent refuser, Agent named) {
    if (named != null || leader == refuser) {
      leader = named;
    }
  }

  /** Returns the leader, unless that has just refused the call. Any replica can then say who leads now. */
  Agent pickAgent(Agent refuser) {
    return leader != null && leader != refuser ? leader : replicaAfter(refuser);
  }

  /** Takes the replicas in turn, from a random one if the last is none of them. It avoids suspects, unless all are. */
  Agent replicaAfter(Agent last) {
    int from = last == null ? 0 : replicas.indexOf(last) + 1;
    if (from == 0) {
      from = ThreadLocalRandom.current().nextInt(replicas.size());
    }
    for (int i = 0; i < replicas.size(); i++) {
      Agent replica = replicas.get((from + i) % replicas.size());
      if (replica.isResponsive()) {
        return replica;
      }
    }
    return replicas.get(from % replicas.size());
  }
}
