package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.KeyRange;
import dev.kaiso.proto.v1.Resume;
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

  static Position ofRange(KeyRange range, boolean reverse) {
    return new Position(keys -> reverse ? keys.cover(range).end() : keys.cover(range).start(), reverse);
  }

  static Position ofResume(Resume resume, boolean reverse) {
    return new Position(keys -> resume.getRoutingKey(), reverse);
  }
}
