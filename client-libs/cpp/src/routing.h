// Which routing key, and so which shard, a call belongs to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "kaiso/types.h"

namespace kaiso::internal {

// What a call is routed by. It becomes a routing key anew for each attempt, since a keyspace that is made
// again may be partitioned otherwise.
struct Position {
  static Position Of(const Range& range, bool reverse);

  enum class Kind : std::uint8_t { kKey, kSpan, kRoutingKey };
  Kind kind = Kind::kKey;
  // For a span, its first key.
  std::string key{};
  // The first key after a span. Empty means no end.
  std::string end{};
  // The call belongs to the routing keys just below its own.
  bool reverse = false;
  // The routing keys that a span keeps to.
  Part within{};
};

// How a keyspace turns keys into routing keys.
struct Partitioning {
  std::string RoutingKeyOf(std::string_view key) const;
  std::string RoutingKey(const Position& position) const;
  // Where the keys of a span lie. In a hash keyspace, that is anywhere if they reach over several groups.
  Part Cover(const Position& span) const;

  bool hashed = false;
  // A key's group is its first `prefix_bytes` bytes, or its first `fields` fields, or else all of it.
  std::size_t prefix_bytes = 0;
  std::string delimiter{};
  std::size_t fields = 0;
};

struct ShardRoute {
  bool SameEpoch(const ShardRoute& other) const { return id == other.id && epoch == other.epoch; }
  bool operator==(const ShardRoute&) const = default;

  std::uint64_t id = 0;
  std::uint64_t epoch = 0;
  std::string start{};
  // Empty means no end.
  std::string end{};
  std::vector<std::string> replica_ids{};
};

// In the order of their ranges, which may leave gaps.
using ShardRoutes = std::vector<ShardRoute>;

// One agent's answer about a keyspace.
struct Routes {
  std::string cluster_id;
  // By node ID.
  std::map<std::string, std::string> endpoints;
  std::string keyspace;
  std::uint64_t keyspace_id = 0;
  Partitioning partitioning;
  ShardRoutes shards;
  // Node IDs, by shard ID.
  std::map<std::uint64_t, std::string> leader_ids;
};

// These return null if the routes leave the key out.
const ShardRoute* ShardOf(const ShardRoutes& shards, std::string_view routing_key);
// Finds the routing keys just below `end`, or the last ones if it is empty.
const ShardRoute* ShardBelow(const ShardRoutes& shards, std::string_view end);

// Divides the keyspace at the shards that begin inside `cover`. Cutting at starts alone leaves no gap where the
// routes lack a shard.
std::vector<Part> PartsOf(const ShardRoutes& shards, const Part& cover);

// Gives each routing key to the shard of the greater epoch. What a later shard takes of an earlier one's
// range is cut from it.
ShardRoutes LatestShards(const ShardRoutes& known, const ShardRoutes& told);

}  // namespace kaiso::internal
