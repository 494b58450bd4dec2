// One keyspace's routes, and the search for newer ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cluster.h"
#include "route_table.h"

namespace kaiso::internal {

class RouteWaiter {
 public:
  // The routes were replaced or, if `failure` is not null, there are none.
  virtual void RoutesChanged(const Failure* failure) = 0;

 protected:
  ~RouteWaiter() = default;
};

// Threading: any thread may make one. All else belongs to the client's thread.
class RouteCache {
 public:
  RouteCache(Cluster& cluster, std::string keyspace);

  const std::string& keyspace() const { return keyspace_; }
  // Null until an agent has answered, and while the keyspace is gone.
  const std::shared_ptr<RouteTable>& table() const { return table_; }

  // Starts a search, unless one is under way. The agent that failed a call and the call's shard, either of
  // which may be null, say whom to ask first.
  void Refresh(const Shard* shard, Agent* failed);

  // A waiter is told once.
  void AddWaiter(RouteWaiter& waiter) { waiters_.insert(&waiter); }
  void RemoveWaiter(RouteWaiter& waiter) { waiters_.erase(&waiter); }

 private:
  // A search asks agents in turn until one has news, so that a stale one cannot hold the client back.
  struct Search {
    std::vector<Agent*> unasked{};
    std::size_t awaited = 0;
    std::size_t confirmations = 0;
    // From agents that have no such keyspace for this client, or an earlier one or another cluster's.
    std::vector<Agent::RoutesAnswer> denials{};
    std::vector<Failure> failures{};
  };
  enum class Verdict : std::uint8_t { kNoAnswer, kNothingNew, kNews, kDenial };

  void AskNext();
  void Answered(std::uint64_t search_number, Agent::RoutesAnswer answer);
  Verdict Absorb(const Agent::RoutesAnswer& answer);
  void ConcludeWithoutNews();
  Failure Summarize(const std::vector<Failure>& failures) const;
  void Replace(std::shared_ptr<RouteTable> table, const Failure* failure);

  Cluster& cluster_;
  const std::string keyspace_;
  std::shared_ptr<RouteTable> table_;
  std::set<RouteWaiter*> waiters_;

  std::optional<Search> search_;
  std::uint64_t search_number_ = 0;
  Clock::time_point next_search_;
  Timer ask_next_;
};

}  // namespace kaiso::internal
