package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.KeyRange;
import dev.kaiso.proto.v1.ScanRequest;
import java.util.function.Function;

/**
 * What a call is routed by. It becomes a routing key anew for each attempt, since a keyspace that is made again may be
 * partitioned otherwise.
 *
 * @param reverse says that the call is for the routing keys just below that one
 */
record Position(Function<RoutingKeys, ByteString> routingKey, boolean reverse) {
  static Position ofKey(ByteString key) {
    return new Position(keys -> keys.of(key), false);
  }

  static Position ofRange(KeyRange range) {
    return new Position(keys -> keys.cover(range).start(), false);
  }

  static Position ofScan(ScanRequest scan) {
    return new Position(keys -> {
      RoutingKeys.Span cover = keys.cover(scan.getRange()).within(scan.getRoutingStart(), scan.getRoutingEnd());
      return scan.getReverse() ? cover.end() : cover.start();
    }, scan.getReverse());
  }

  static Position ofRoutingKey(ByteString routingKey, boolean reverse) {
    return new Position(keys -> routingKey, reverse);
  }
}
