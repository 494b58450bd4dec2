// The agents that a client knows.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kaiso/config.h"
#include "lane.h"
#include "routing.h"

namespace kaiso::internal {

// The way to one endpoint. Bulk calls have a connection of their own, so that small ones never queue behind them.
class Agent {
 public:
  using RoutesAnswer = std::variant<Routes, Failure>;

  Agent(Timers& timers, Transport& transport, std::string endpoint, std::size_t max_in_flight);

  const std::string& endpoint() const { return endpoint_; }
  Lane& lane(bool bulk) { return bulk ? bulk_ : small_; }
  bool suspect() const { return health_.suspect; }
  void Suspect() { health_.suspect = true; }

  // Whether the agent is worth a call that another could take. If not, it looks in the background whether
  // the agent is back, so that no call has to.
  bool Responsive();

  // `done` runs later, and once, unless the client is closed first.
  void AskForRoutes(std::string_view keyspace, std::function<void(RoutesAnswer)> done);

 private:
  Transport& transport_;
  const std::string endpoint_;
  Health health_;
  Lane small_;
  Lane bulk_;
  Clock::time_point next_probe_;
};

class Cluster {
 public:
  Cluster(const Config& config, Timers& timers, Transport& transport);

  Timers& timers() { return timers_; }
  std::mt19937_64& random() { return random_; }
  const std::vector<std::string>& configured_endpoints() const { return configured_; }
  // Whether any agent has ever given routes.
  bool reached() const { return !members_.empty(); }

  // An agent lasts as long as the cluster.
  Agent& AgentAt(const std::string& endpoint);
  void RememberMembers(const Routes& routes) { members_ = routes.endpoints; }
  // The configured agents and those of the latest routes. Once one has answered, their order is random.
  std::vector<Agent*> Agents();

 private:
  const std::vector<std::string> configured_;
  const std::size_t max_in_flight_;
  Timers& timers_;
  Transport& transport_;
  std::mt19937_64 random_{std::random_device()()};
  std::map<std::string, Agent> agents_;
  // Endpoints, by node ID.
  std::map<std::string, std::string> members_;
};

}  // namespace kaiso::internal
