package dev.kaiso;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.GroupRule;
import dev.kaiso.proto.v1.KeyRange;
import dev.kaiso.proto.v1.KeyspaceRoutes;
import dev.kaiso.proto.v1.Partitioning;
import java.nio.ByteBuffer;
import java.util.Comparator;

/** Turns a keyspace's keys into the routing keys that its shards' ranges speak of. An empty end means no end. */
final class RoutingKeys {
  static final Comparator<ByteString> ORDER = ByteString.unsignedLexicographicalComparator();

  private final boolean hashed;
  private final GroupRule rule;

  /** The keys from an inclusive start to an exclusive end. */
  record Span(ByteString start, ByteString end) {
    Span within(ByteString from, ByteString to) {
      return new Span(ORDER.compare(from, start) > 0 ? from : start, !to.isEmpty() && endsAfter(end, to) ? to : end);
    }
  }

  RoutingKeys(KeyspaceRoutes keyspace) {
    hashed = keyspace.getPartitioning() == Partitioning.PARTITIONING_HASH;
    rule = keyspace.getGroups();
  }

  static boolean endsAfter(ByteString end, ByteString key) {
    return end.isEmpty() || ORDER.compare(key, end) < 0;
  }

  /** Returns the least key that follows a key. */
  static ByteString after(ByteString key) {
    return key.concat(ByteString.copyFrom(new byte[1]));
  }

  /** Returns the size of what a routing key has before its key. */
  int hashBytes() {
    return hashed ? Long.BYTES : 0;
  }

  ByteString of(ByteString key) {
    return hashed ? hashOf(group(key)).concat(key) : key;
  }

  /** Returns where a range's keys lie. In a hash keyspace, that is anywhere if they reach over several groups. */
  Span cover(KeyRange range) {
    Span keys = new Span(range.getStart(), range.getEnd()).within(range.getPrefix(), prefixEnd(range.getPrefix()));
    ByteString start = keys.start();
    ByteString end = keys.end();
    if (!hashed || !endsAfter(end, start) || start.isEmpty() && end.isEmpty()) {
      return keys;
    }
    ByteString group = group(start);
    ByteString groupEnd = groupEnd(group);
    if (!groupEnd.isEmpty() && endsAfter(end, groupEnd)) {
      return new Span(ByteString.EMPTY, ByteString.EMPTY);
    }
    ByteString hash = hashOf(group);
    return new Span(hash.concat(start), end.isEmpty() ? prefixEnd(hash) : hash.concat(end));
  }

  private ByteString group(ByteString key) {
    if (rule.getPrefixBytes() > 0) {
      return key.substring(0, Math.min(rule.getPrefixBytes(), key.size()));
    }
    ByteString delimiter = rule.getDelimiter();
    int fields = 0;
    for (int at = 0; at < key.size() && !delimiter.isEmpty();) {
      if (key.byteAt(at) == delimiter.byteAt(0) && key.substring(at).startsWith(delimiter)) {
        at += delimiter.size();
        if (++fields == rule.getFields()) {
          return key.substring(0, at);
        }
      } else {
        at++;
      }
    }
    return key;
  }

  /** Returns the first key after a group. */
  private ByteString groupEnd(ByteString group) {
    ByteString next = after(group);
    return group(next).equals(group) ? prefixEnd(group) : next; // The latter if the group is a single key.
  }

  /** Returns the first key after all that have the prefix. */
  private static ByteString prefixEnd(ByteString prefix) {
    byte[] bytes = prefix.toByteArray();
    for (int i = bytes.length - 1; i >= 0; i--) {
      if (++bytes[i] != 0) {
        return ByteString.copyFrom(bytes, 0, i + 1);
      }
    }
    return ByteString.EMPTY;
  }

  private static ByteString hashOf(ByteString group) {
    long hash = Xxh64.hash(group.asReadOnlyByteBuffer());
    return ByteString.copyFrom(ByteBuffer.allocate(Long.BYTES).putLong(hash).array());
  }
}
