#include "cluster.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace kaiso::internal {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSmallCallsPerBulk = 16;
constexpr auto kAskTimeout = 3s;
// The least time between two looks at a suspect agent.
constexpr auto kProbeGap = 250ms;

}  // namespace

Agent::Agent(Timers& timers, Transport& transport, std::string endpoint, std::size_t max_in_flight)
    : transport_(transport),
      endpoint_(std::move(endpoint)),
      small_(timers, transport, endpoint_, health_, max_in_flight),
      bulk_(timers, transport, endpoint_, health_, std::max<std::size_t>(1, max_in_flight / kSmallCallsPerBulk)) {}

bool Agent::Responsive() {
  if (health_.suspect && Clock::now() >= next_probe_) {
    next_probe_ = Clock::time_point::max();
    AskForRoutes("", [this](const RoutesAnswer&) { next_probe_ = Clock::now() + kProbeGap; });
  }
  return !health_.suspect;
}

void Agent::AskForRoutes(std::string_view keyspace, std::function<void(RoutesAnswer)> done) {
  const auto answer = std::make_shared<std::optional<Result<Routes>>>();
  const auto ended = [this, answer, done = std::move(done)](const Ending& ending) {
    health_.suspect = !*answer && !ending.answered;
    if (!*answer) return done(ending.failure.WithOutcome(false));
    Result<Routes>& routes = **answer;
    done(routes.ok() ? RoutesAnswer(*std::move(routes)) : Failure{routes.status()}.WithOutcome(false));
  };
  transport_.Open(
      endpoint_, "/kaiso.v1.RouteService/GetRoutes", kAskTimeout,
      {.writable = [request = EncodeRoutesRequest(keyspace)](Stream& stream) { stream.Write(request, true); },
       .received = [answer](Stream&, std::string_view message) { *answer = DecodeRoutes(message); },
       .ended = ended});
}

Cluster::Cluster(const Config& config, Timers& timers, Transport& transport)
    : configured_(config.endpoints), max_in_flight_(config.max_in_flight), timers_(timers), transport_(transport) {}

Agent& Cluster::AgentAt(const std::string& endpoint) {
  return agents_.try_emplace(endpoint, timers_, transport_, endpoint, max_in_flight_).first->second;
}

std::vector<Agent*> Cluster::Agents() {
  std::vector<Agent*> agents;
  for (const std::string& endpoint : configured_) agents.push_back(&AgentAt(endpoint));
  for (const auto& [id, endpoint] : members_) agents.push_back(&AgentAt(endpoint));
  if (reached()) std::ranges::shuffle(agents, random_);
  return agents;
}

}  // namespace kaiso::internal
