#include "route_table.h"

#include <algorithm>

namespace kaiso::internal {

Agent& Shard::ReplicaAfter(const Agent* last, std::mt19937_64& random) const {
  const auto found = std::ranges::find(replicas, last);
  const std::size_t from = found == replicas.end() ? random() % replicas.size() : found - replicas.begin() + 1;
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    if (Agent& replica = *replicas[(from + i) % replicas.size()]; replica.Responsive()) return replica;
  }
  return *replicas[from % replicas.size()];
}

void Shard::SuggestLeader(Agent* named) {
  if (named && (!leader || leader->suspect()) && named->Responsive()) leader = named;
}

std::shared_ptr<RouteTable> RouteTable::Merge(const std::shared_ptr<RouteTable>& old, const Routes& told,
                                              Cluster& cluster) {
  auto table = std::make_shared<RouteTable>();
  if (old) table->first_seen_ = old->first_seen_, table->nodes_ = old->nodes_;
  table->cluster_id_ = told.cluster_id;
  table->keyspace_id_ = told.keyspace_id;
  table->partitioning_ = told.partitioning;
  table->routes_ = LatestShards(old ? old->routes_ : ShardRoutes(), told.shards);
  for (const auto& [id, endpoint] : told.endpoints) {
    // An address that works is not given up for one that is known not to.
    Agent*& known = table->nodes_[id];
    Agent& named = cluster.AgentAt(endpoint);
    if (!known || named.Responsive() || known->suspect()) known = &named;
  }
  table->shards_ = std::vector<Shard>(table->routes_.size());
  for (std::size_t i = 0; i < table->routes_.size(); ++i) {
    const ShardRoute& route = table->routes_[i];
    Shard& shard = table->shards_[i];
    shard.encoded_route = EncodeRoute(told.keyspace, told.keyspace_id, route);
    for (const std::string& id : route.replica_ids) {
      if (Agent* replica = table->Node(id)) shard.replicas.push_back(replica);
    }
    if (const Shard* before = old ? old->Counterpart(route) : nullptr) shard.leader = before->leader;
  }
  if (old && table->nodes_ == old->nodes_ && table->routes_ == old->routes_) table = old;
  for (const ShardRoute& route : told.shards) {
    if (Shard* kept = table->Counterpart(route)) kept->SuggestLeader(table->Node(told.leader_ids.at(route.id)));
  }
  return table;
}

Shard* RouteTable::ShardAt(const Position& position) {
  const std::string routing_key = partitioning_.RoutingKey(position);
  const ShardRoute* route = position.reverse ? ShardBelow(routes_, routing_key) : ShardOf(routes_, routing_key);
  Shard* shard = route ? &shards_[route - routes_.data()] : nullptr;
  return shard && !shard->replicas.empty() ? shard : nullptr;
}

Division RouteTable::Divide(const Position& span) const {
  const std::string& id = cluster_id_.empty() && !nodes_.empty() ? nodes_.begin()->first : cluster_id_;
  return {{id, keyspace_id_, PartsOf(routes_, partitioning_.Cover(span))}, partitioning_};
}

Shard* RouteTable::Counterpart(const ShardRoute& route) {
  const ShardRoute* own = ShardOf(routes_, route.start);
  return own && own->SameEpoch(route) ? &shards_[own - routes_.data()] : nullptr;
}

Agent* RouteTable::Node(const std::string& id) const {
  const auto found = nodes_.find(id);
  return found == nodes_.end() ? nullptr : found->second;
}

}  // namespace kaiso::internal
