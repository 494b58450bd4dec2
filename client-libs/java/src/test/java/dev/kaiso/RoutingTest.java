package dev.kaiso;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.google.protobuf.ByteString;
import dev.kaiso.proto.v1.KeyRange;
import dev.kaiso.proto.v1.KeyspaceRoutes;
import dev.kaiso.proto.v1.Partitioning;
import dev.kaiso.proto.v1.ShardRoute;
import java.nio.ByteBuffer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RoutingTest {
  /** The input is the bytes 255, 254 and so on. The hashes are those of xxHash's own library. */
  @ParameterizedTest
  @CsvSource({
    "0, ef46db3751d8e999", "3, 622529177845a110", "4, 160da0c0e622d5cb", "15, 1d580e0bf4a0b944",
    "31, f459a0b3c9455c92", "32, e8c04670de48e398", "63, f6f5490cea7fa6e6", "111, 3c00ef203f86baaf",
  })
  void hashesAsAgentsDo(int length, String hash) {
    ByteBuffer input = ByteBuffer.allocate(length);
    while (input.hasRemaining()) {
      input.put((byte) ~input.position());
    }
    assertEquals(Long.parseUnsignedLong(hash, 16), Xxh64.hash(input.flip()));
  }

  /** A shard is ID@EPOCH:START-END. */
  @ParameterizedTest
  @CsvSource({
    "'', 1@1:-, 1@1:-",
    "1@1:-, 1@2:-m 2@2:m-, 1@2:-m 2@2:m-",
    "1@3:-g 3@3:g-m 2@2:m-, 1@2:-m 2@3:m-t 4@3:t-, 1@3:-g 3@3:g-m 2@3:m-t 4@3:t-",
    "1@1:-, 3@3:g-m, 1@1:-g 3@3:g-m 1@1:m-",
    "1@2:-g, 3@3:m-t, 1@2:-g 3@3:m-t",
  })
  void theGreaterEpochTakesEachRoutingKey(String one, String other, String merged) {
    assertEquals(ranges(merged).list(), ranges(one).mergedWith(ranges(other)).list());
    assertEquals(ranges(merged).list(), ranges(other).mergedWith(ranges(one)).list());
  }

  @ParameterizedTest
  @CsvSource({"'', 1, 0", "a, 1, 1", "g, 0, 1", "h, 0, 0", "m, 3, 0", "n, 3, 3", "t, 0, 3", "é, 0, 0"})
  void findsShardsAndGaps(String key, long holding, long below) {
    ShardRanges ranges = ranges("1@2:-g 3@3:m-t");
    assertEquals(holding, idOf(ranges.holding(text(key))));
    assertEquals(below, idOf(ranges.below(text(key))));
  }

  @Test
  void aHashKeyspaceRoutesByGroup() {
    KeyspaceRoutes.Builder keyspace = KeyspaceRoutes.newBuilder().setPartitioning(Partitioning.PARTITIONING_HASH);
    keyspace.getGroupsBuilder().setDelimiter(text("::")).setFields(2);
    RoutingKeys keys = new RoutingKeys(keyspace.build());
    ByteString hash = keys.of(text("a::b::")).substring(0, Long.BYTES);
    assertEquals(Xxh64.hash(text("a::b::").asReadOnlyByteBuffer()), hash.asReadOnlyByteBuffer().getLong());
    assertEquals(hash.concat(text("a::b::c::d")), keys.of(text("a::b::c::d")));
    assertEquals(new RoutingKeys.Span(hash.concat(text("a::b::c")), hash.concat(text("a::b::d"))),
        keys.cover(KeyRange.newBuilder().setPrefix(text("a::b::c")).build()));
    assertEquals(new RoutingKeys.Span(text(""), text("")),
        keys.cover(KeyRange.newBuilder().setPrefix(text("a::")).build()));
  }

  private static ShardRanges ranges(String shards) {
    return new ShardRanges(Stream.of(shards.split(" ")).filter(shard -> !shard.isEmpty()).map(shard -> {
      String[] parts = shard.split("[@:-]", -1);
      return ShardRoute.newBuilder().setShardId(Long.parseLong(parts[0])).setEpoch(Long.parseLong(parts[1]))
          .setStart(text(parts[2])).setEnd(text(parts[3])).build();
    }).toList());
  }

  private static long idOf(ShardRoute shard) {
    return shard == null ? 0 : shard.getShardId();
  }

  private static ByteString text(String text) {
    return ByteString.copyFromUtf8(text);
  }
}
