package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.GetRoutesResponse;
import dev.kaiso.proto.v1.KeyRange;
import dev.kaiso.proto.v1.KeyspaceRoutes;
import dev.kaiso.proto.v1.NodeAddress;
import dev.kaiso.proto.v1.Route;
import dev.kaiso.proto.v1.ShardRoute;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** The best that agents have said about where a keyspace lives. Only its shards' leaders change. */
final class RouteTable {
  private final String clusterId;
  private final long keyspaceId;
  private final RoutingKeys routingKeys;
  private final long firstSeen;
  private final Map<String, Agent> nodes;
  private final ShardRanges ranges;
  /** Has those of the ranges that have a known replica. */
  private final Map<ShardRoute, Shard> shards = new IdentityHashMap<>();
  private Failure gone;

  private RouteTable(Engine engine, RouteTable old, GetRoutesResponse answer) {
    KeyspaceRoutes told = answer.getKeyspace();
    clusterId = answer.getClusterId();
    keyspaceId = told.getId();
    routingKeys = new RoutingKeys(told);
    firstSeen = old == null ? System.nanoTime() : old.firstSeen;
    ranges = (old == null ? new ShardRanges(List.of()) : old.ranges).mergedWith(new ShardRanges(told.getShardsList()));
    nodes = old == null ? new HashMap<>() : new HashMap<>(old.nodes);
    for (NodeAddress node : answer.getNodesList()) {
      // An address that works is not given up for one that is known not to.
      nodes.merge(node.getNodeId(), engine.agentAt(node.getEndpoint()),
          (known, named) -> named.isResponsive() || known.isSuspect() ? named : known);
    }
    for (ShardRoute range : ranges.list()) {
      addShard(engine, told.getName(), range, old == null ? null : old.sameShard(range));
    }
  }

  /**
   * Returns what a table, which may be null, becomes with an answer about the same keyspace. That is the table itself
   * if the answer names at most other leaders.
   */
  static RouteTable merge(Engine engine, RouteTable old, GetRoutesResponse answer) {
    RouteTable table = new RouteTable(engine, old, answer);
    if (old != null && table.nodes.equals(old.nodes) && table.ranges.list().equals(old.ranges.list())) {
      table = old;
    }
    for (ShardRoute told : answer.getKeyspace().getShardsList()) {
      Shard kept = table.sameShard(told);
      if (kept != null) {
        kept.suggestLeader(table.nodes.get(told.getLeaderNodeId()));
      }
    }
    return table;
  }

  /** Returns null if no agent is known to hold the position. */
  Shard shardAt(Position position) {
    ByteString routingKey = position.routingKey().apply(routingKeys);
    return shards.get(position.reverse() ? ranges.below(routingKey) : ranges.holding(routingKey));
  }

  /** Cuts at the shards' starts alone, which leaves no gap where the routes lack a shard. */
  Layout layout(KeyRange range) {
    RoutingKeys.Span cover = routingKeys.cover(range);
    List<Layout.Part> parts = new ArrayList<>();
    ByteString start = ByteString.EMPTY;
    for (ShardRoute shard : ranges.list()) {
      ByteString cut = shard.getStart();
      if (RoutingKeys.ORDER.compare(cut, cover.start()) > 0 && RoutingKeys.endsAfter(cover.end(), cut)) {
        parts.add(new Layout.Part(start, cut));
        start = cut;
      }
    }
    parts.add(new Layout.Part(start, ByteString.EMPTY));
    String id = clusterId.isEmpty() && !nodes.isEmpty() ? Collections.min(nodes.keySet()) : clusterId;
    return new Layout(id, keyspaceId, List.copyOf(parts));
  }

  RoutingKeys routingKeys() {
    return routingKeys;
  }

  String clusterId() {
    return clusterId;
  }

  long keyspaceId() {
    return keyspaceId;
  }

  /** Returns the time since the client learned of the keyspace's ID. */
  long ageNanos() {
    return System.nanoTime() - firstSeen;
  }

  /** Says why the table was dropped with none in its place, or is null. */
  Failure gone() {
    return gone;
  }

  void markGone(Failure why) {
    gone = why;
  }

  private void addShard(Engine engine, String keyspace, ShardRoute range, Shard before) {
    List<Agent> replicas = range.getReplicaNodeIdsList().stream().map(nodes::get).filter(Objects::nonNull).toList();
    if (!replicas.isEmpty()) {
      Route route = Route.newBuilder()
          .setKeyspaceId(keyspaceId).setShardId(range.getShardId()).setEpoch(range.getEpoch()).build();
      Shard shard = new Shard(engine, Wire.requestSuffix(keyspace, route), replicas);
      shard.setLeader(before == null ? null : before.leader());
      shards.put(range, shard);
    }
  }

  /** Returns this table's shard of the same ID and epoch, or null. */
  private Shard sameShard(ShardRoute other) {
    ShardRoute own = ranges.holding(other.getStart());
    return ShardRanges.sameEpoch(own, other) ? shards.get(own) : null;
  }
}
