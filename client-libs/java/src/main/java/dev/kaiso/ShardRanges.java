package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.ShardRoute;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;

/** Shards in the order of their routing keys, which may leave gaps. A look-up in a gap returns null. Immutable. */
final class ShardRanges {
  private final NavigableMap<ByteString, ShardRoute> byStart = new TreeMap<>(RoutingKeys.ORDER);

  ShardRanges(List<ShardRoute> shards) {
    shards.forEach(shard -> byStart.put(shard.getStart(), shard));
  }

  static boolean sameEpoch(ShardRoute a, ShardRoute b) {
    return a != null && b != null && a.getShardId() == b.getShardId() && a.getEpoch() == b.getEpoch();
  }

  List<ShardRoute> list() {
    return List.copyOf(byStart.values());
  }

  ShardRoute holding(ByteString routingKey) {
    Map.Entry<ByteString, ShardRoute> floor = byStart.floorEntry(routingKey);
    return floor != null && RoutingKeys.endsAfter(floor.getValue().getEnd(), routingKey) ? floor.getValue() : null;
  }

  /** Returns the shard of the routing keys just below an end, where a reverse scan begins. */
  ShardRoute below(ByteString end) {
    Map.Entry<ByteString, ShardRoute> lower = end.isEmpty() ? byStart.lastEntry() : byStart.lowerEntry(end);
    if (lower == null) {
      return null;
    }
    ByteString last = lower.getValue().getEnd();
    return last.isEmpty() || !RoutingKeys.endsAfter(end, last) ? lower.getValue() : null;
  }

  /**
   * Gives each routing key to the shard of the greater epoch, and leaves leaders out. What a later shard takes of an
   * earlier one's range is cut from it.
   */
  ShardRanges mergedWith(ShardRanges told) {
    Set<ByteString> bounds = new TreeSet<>(RoutingKeys.ORDER);
    for (Collection<ShardRoute> shards : List.of(byStart.values(), told.byStart.values())) {
      shards.forEach(shard -> bounds.addAll(List.of(shard.getStart(), shard.getEnd())));
    }
    List<ShardRoute> merged = new ArrayList<>();
    ShardRoute open = null;
    for (ByteString bound : bounds) {
      ShardRoute latest = told.holding(bound);
      ShardRoute rival = holding(bound);
      if (latest == null || rival != null && rival.getEpoch() > latest.getEpoch()) {
        latest = rival;
      }
      if (!sameEpoch(open, latest)) {
        if (open != null) {
          merged.add(open.toBuilder().setEnd(bound).build());
        }
        open = latest == null ? null : latest.toBuilder().setStart(bound).clearEnd().clearLeaderNodeId().build();
      }
    }
    if (open != null) {
      merged.add(open);
    }
    return new ShardRanges(merged);
  }
}
