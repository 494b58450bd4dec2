#include "route_cache.h"

#include <algorithm>
#include <utility>

namespace kaiso::internal {
namespace {

using namespace std::chrono_literals;

// The least time between two searches, after one that brought news and one that did not.
constexpr auto kSearchGap = 20ms;
constexpr auto kFruitlessSearchGap = 100ms;
// How long an agent may be silent before the next one is asked too.
constexpr auto kAskNextAfter = 100ms;
// How many agents must have no news before a search gives up.
constexpr std::size_t kEnoughAnswers = 3;
// How long agents may take to hear of a new keyspace.
constexpr auto kSpreadTime = 2s;

// Begins with the agent that refused a call, which knows why, and another replica of the call's shard, which
// knows who leads it. Suspects come last.
std::vector<Agent*> AgentsToAsk(Cluster& cluster, const Shard* shard, Agent* failed) {
  std::vector<Agent*> agents = cluster.Agents();
  if (shard) {
    agents.insert(agents.begin(), {failed, &shard->ReplicaAfter(failed, cluster.random())});
    agents.insert(agents.end(), shard->replicas.begin(), shard->replicas.end());
  }
  std::set<Agent*> seen = {nullptr};
  std::erase_if(agents, [&](Agent* agent) { return !seen.insert(agent).second; });
  std::ranges::stable_partition(agents, [](const Agent* agent) { return !agent->suspect(); });
  return agents;
}

}  // namespace

RouteCache::RouteCache(Cluster& cluster, std::string keyspace)
    : cluster_(cluster), keyspace_(std::move(keyspace)), ask_next_(cluster.timers(), [this] { AskNext(); }) {}

void RouteCache::Refresh(const Shard* shard, Agent* failed) {
  if (search_) return;
  search_ = Search{.unasked = AgentsToAsk(cluster_, shard, failed)};
  ++search_number_;
  ask_next_.Set(next_search_);
}

// Once the routes are confirmed it waits for no silent agent, but a late answer is still merged.
void RouteCache::AskNext() {
  Search& search = *search_;
  if (search.confirmations + search.denials.size() >= kEnoughAnswers) return ConcludeWithoutNews();
  if (search.confirmations > 0) std::erase_if(search.unasked, [](Agent* agent) { return !agent->Responsive(); });
  if (search.unasked.empty()) {
    if (search.awaited == 0 || search.confirmations > 0) ConcludeWithoutNews();
    return;
  }
  search.unasked.front()->AskForRoutes(
      keyspace_, [this, number = search_number_](Agent::RoutesAnswer answer) { Answered(number, std::move(answer)); });
  search.unasked.erase(search.unasked.begin());
  ++search.awaited;
  ask_next_.SetAfter(kAskNextAfter);
}

void RouteCache::Answered(std::uint64_t search_number, Agent::RoutesAnswer answer) {
  const Verdict verdict = Absorb(answer);
  if (!search_ || search_number != search_number_) return;
  if (verdict == Verdict::kNews) {
    search_.reset();
    next_search_ = Clock::now() + kSearchGap;
    return ask_next_.Cancel();
  }
  --search_->awaited;
  if (verdict == Verdict::kNothingNew) {
    ++search_->confirmations;
  } else if (verdict == Verdict::kDenial) {
    search_->denials.push_back(std::move(answer));
  } else {
    search_->failures.push_back(std::get<Failure>(std::move(answer)));
  }
  ask_next_.Set(kAtOnce);
}

RouteCache::Verdict RouteCache::Absorb(const Agent::RoutesAnswer& answer) {
  if (const auto* failure = std::get_if<Failure>(&answer)) {
    const Code code = failure->status.code;
    const bool denied =
        code == Code::kUnknownKeyspace || code == Code::kUnauthenticated || code == Code::kPermissionDenied;
    return denied ? Verdict::kDenial : Verdict::kNoAnswer;
  }
  const auto& told = std::get<Routes>(answer);
  if (table_ && (told.cluster_id != table_->cluster_id() || told.keyspace_id < table_->keyspace_id())) {
    return Verdict::kDenial;
  }
  cluster_.RememberMembers(told);
  const bool same_keyspace = table_ && told.keyspace_id == table_->keyspace_id();
  auto merged = RouteTable::Merge(same_keyspace ? table_ : nullptr, told, cluster_);
  if (merged == table_) return Verdict::kNothingNew;
  Replace(std::move(merged), nullptr);
  return Verdict::kNews;
}

// One agent's denial proves little, since it may be behind: the keyspace is gone if none knows it, or if most
// do not although they have had time to hear of it.
void RouteCache::ConcludeWithoutNews() {
  const Search search = *std::exchange(search_, std::nullopt);
  next_search_ = Clock::now() + kFruitlessSearchGap;
  const bool outvoted = search.denials.size() > search.confirmations &&
                        (search.confirmations == 0 || (table_ && Clock::now() - table_->first_seen() > kSpreadTime));
  if (outvoted) {
    for (const Agent::RoutesAnswer& denial : search.denials) {
      if (const auto* other = std::get_if<Routes>(&denial)) {
        cluster_.RememberMembers(*other);
        return Replace(RouteTable::Merge(nullptr, *other, cluster_), nullptr);
      }
    }
    Replace(nullptr, &std::get<Failure>(search.denials.front()));
  } else if (!table_) {
    const Failure failure = Summarize(search.failures);
    Replace(nullptr, &failure);
  }
}

// An agent that has answered, now or before, is worth waiting for. If none ever has, the addresses are most
// likely wrong.
Failure RouteCache::Summarize(const std::vector<Failure>& failures) const {
  for (const Retry telling : {Retry::kAfterBackoff, Retry::kNever}) {
    if (const auto found = std::ranges::find(failures, telling, &Failure::retry); found != failures.end())
      return *found;
  }
  std::string message;
  for (const Failure& failure : failures) message += (message.empty() ? "" : "; ") + failure.status.message;
  if (cluster_.reached()) return Unreachable(message);
  return {{Code::kUnavailable, message + ": check the address, that the agent is running, and whether it needs TLS"}};
}

void RouteCache::Replace(std::shared_ptr<RouteTable> table, const Failure* failure) {
  table_ = std::move(table);
  for (RouteWaiter* waiter : std::exchange(waiters_, {})) waiter->RoutesChanged(failure);
}

}  // namespace kaiso::internal
