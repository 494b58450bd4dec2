// The best that agents have said about where a keyspace lives.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "brake.h"
#include "cluster.h"
#include "routing.h"

namespace kaiso::internal {

// Where the calls for a range of routing keys go.
struct Shard {
  // Takes the replicas in turn, from a random one if `last` is none of them. It passes over suspects, unless all are.
  Agent& ReplicaAfter(const Agent* last, std::mt19937_64& random) const;
  // Takes an agent's word, which may be out of date, if the present belief is no use.
  void SuggestLeader(Agent* named);

  std::string encoded_route;
  std::vector<Agent*> replicas;
  // A belief, and null once the agent that it named has refused a call.
  Agent* leader = nullptr;
  // By whether a call writes and whether it is bulk, since a full queue of one kind leaves room for the rest.
  std::map<std::pair<bool, bool>, Brake> brakes;
};

// What other threads may know of a keyspace's routes.
struct Division {
  Layout layout;
  Partitioning partitioning;
};

// Only its shards' leaders change.
class RouteTable {
 public:
  // Returns what a table, which may be null, becomes with an answer about the same keyspace. That is the table
  // itself if the answer names at most other leaders.
  static std::shared_ptr<RouteTable> Merge(const std::shared_ptr<RouteTable>& old, const Routes& told,
                                           Cluster& cluster);

  const std::string& cluster_id() const { return cluster_id_; }
  std::uint64_t keyspace_id() const { return keyspace_id_; }
  // When the client learned of the keyspace's ID.
  Clock::time_point first_seen() const { return first_seen_; }

  // Null if no agent is known to hold the position.
  Shard* ShardAt(const Position& position);
  Division Divide(const Position& span) const;

 private:
  // The shard that holds the start of a route, if it is of the same epoch.
  Shard* Counterpart(const ShardRoute& route);
  Agent* Node(const std::string& id) const;

  std::string cluster_id_;
  std::uint64_t keyspace_id_ = 0;
  Partitioning partitioning_;
  Clock::time_point first_seen_ = Clock::now();
  std::map<std::string, Agent*> nodes_;
  ShardRoutes routes_;
  // One for each route.
  std::vector<Shard> shards_;
};

}  // namespace kaiso::internal
