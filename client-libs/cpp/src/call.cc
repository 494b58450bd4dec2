#include "call.h"

#include <algorithm>
#include <utility>

namespace kaiso::internal {
namespace {

using namespace std::chrono_literals;

// The size of request above which a call takes the bulk lane.
constexpr std::size_t kBulkBytes = 32 << 10;

constexpr Clock::duration kFirstBackoff = 5ms;
constexpr Clock::duration kMostBackoff = 500ms;
// While a shard is unavailable, a call's first pauses stay short. They outlast an election, so the call finds
// the new leader soon.
constexpr Clock::duration kElectionBackoff = 80ms;
constexpr int kElectionRetries = 100;
// After so many ticks of an agent's silence, the routes are looked at less often.
constexpr int kElectionTicks = 50;
constexpr int kSlowSearchTicks = 10;

bool IsBulk(const Request& request) {
  return request.body.size() > kBulkBytes || request.method == Method::kMultiGet || request.method >= Method::kBatch;
}

}  // namespace

Call::Call(Errand errand, Request request, std::size_t further_bytes)
    : Task(request.body.size() + further_bytes),
      errand_(std::move(errand)),
      request_(std::move(request)),
      timer_(errand_.core.cluster().timers(), [this] { OnTimer(); }) {}

void Call::Route() {
  table_ = errand_.routes.table();
  shard_ = nullptr;
  timer_.Set(errand_.deadline);
  if (Clock::now() >= errand_.deadline) return TimeOut("before the call was sent");
  if (!table_) {
    errand_.routes.Refresh(nullptr, nullptr);
    return WaitForRoutes();
  }
  if (!Prepare(*table_)) return Retire();
  shard_ = table_->ShardAt(request_.position);
  if (!shard_) {
    return RetryOrFail(
        Unreachable("no agent is known to hold this part of keyspace \"" + errand_.routes.keyspace() + "\""));
  }
  if (!PassBrake()) return;
  if (agent_) errand_.core.telemetry().CountRetry(request_.method, errand_.routes.keyspace());
  if (!request_.any_replica && shard_->leader && shard_->leader != refuser_) {
    agent_ = shard_->leader;
  } else {
    // Any replica can say who leads now.
    agent_ = &shard_->ReplicaAfter(request_.any_replica ? agent_ : refuser_, errand_.core.cluster().random());
  }
  if (errand_.watch.trace) errand_.watch.trace->endpoint = agent_->endpoint();
  waited_ticks_ = 0;
  lane_ = &agent_->lane(IsBulk(request_));
  id_in_lane_ = lane_->Enqueue(*this);
}

bool Call::PassBrake() {
  Cluster& cluster = errand_.core.cluster();
  const std::pair kind(request_.is_write(), IsBulk(request_));
  brake_ = &shard_->brakes.try_emplace(kind, cluster.timers(), cluster.random()).first->second;
  if (std::exchange(has_permit_, false) || brake_->Admit()) return true;
  last_failure_ = brake_->refusal();
  place_behind_brake_ = brake_->Wait(errand_.deadline, [this] {
    place_behind_brake_.reset();
    has_permit_ = true;
    timer_.Set(kAtOnce);
  });
  return false;
}

void Call::AppendTo(std::string& pack, std::uint64_t id, Clock::time_point now) {
  std::string write_id;
  if (request_.is_write()) {
    Session& session = errand_.core.session();
    const auto resent_after = sequence_ == 0 ? std::nullopt : std::optional(now - first_sent_);
    if (sequence_ == 0) sequence_ = session.Begin(), first_sent_ = now;
    write_id = EncodeWriteId(session.client_id(), sequence_, session.lowest_open(), resent_after);
  }
  // Rounded up, so that the agent does not give up before the caller.
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(errand_.deadline - now);
  const std::string_view trace_parent = errand_.watch.trace ? errand_.watch.trace->parent : std::string_view();
  AppendCall(pack, id, timeout, trace_parent, request_, shard_->encoded_route, write_id);
}

void Call::Succeeded(Method method, Response response) {
  if (method != request_.method) return Failed(MalformedReply());
  lane_ = nullptr;
  if (!request_.any_replica) shard_->leader = agent_;
  if (const std::optional<Failure> failure = Accept(std::move(response))) return Failed(*failure);
  brake_->Note(nullptr);
  Retire();
}

void Call::Failed(const Failure& failure) {
  lane_ = nullptr;
  brake_->Note(&failure);
  may_have_applied_ |= failure.status.may_have_applied && request_.is_write();
  // A refused write comes again as a new one, so that its backoff does not make shards keep the results of all
  // later writes.
  if (!may_have_applied_) EndSequence();
  if (failure.status.timed_out) return TimeOut("while waiting for " + agent_->endpoint());
  RetryOrFail(failure);
}

void Call::RetryOrFail(const Failure& failure) {
  if (failure.retry == Retry::kNever) return Fail(failure.status);
  ++failures_;
  last_failure_ = failure.status;
  refuser_ = nullptr;
  const bool misrouted = table_ && failure.misrouted();
  if (misrouted && shard_) {
    refuser_ = agent_;
    if (!failure.leader_endpoint.empty()) {
      shard_->leader = &errand_.core.cluster().AgentAt(failure.leader_endpoint);
    } else if (shard_->leader == refuser_) {
      shard_->leader = nullptr;
    }
  }
  const bool outdated = table_ != errand_.routes.table();
  if (misrouted && !outdated) errand_.routes.Refresh(shard_, refuser_);

  const bool may_hurry = failure.retry_after <= 0ms;
  // Two agents that name each other must not make the call spin.
  hurried_ = !hurried_ && may_hurry && !failure.leader_endpoint.empty();
  if (hurried_ || (misrouted && may_hurry && outdated)) return Route();
  if (misrouted && may_hurry) WaitForRoutes();
  timer_.Set(std::min(errand_.deadline, Clock::now() + Backoff(failure)));
}

Clock::duration Call::Backoff(const Failure& failure) const {
  const auto most = failure.misrouted() && failures_ <= kElectionRetries ? kElectionBackoff : kMostBackoff;
  const auto half = std::min(kFirstBackoff * (1 << std::min(failures_ - 1, 10)), most) / 2;
  return Clamp(failure.retry_after) + half + Clock::duration(errand_.core.cluster().random()() % half.count());
}

// A call that needs the leader leaves only when another agent is said to lead: it gains nothing by leaving a
// leader that is merely slow. Its patience doubles each time, so that one which takes long everywhere still ends.
bool Call::ShouldLeave(int silent_ticks) {
  if (++waited_ticks_ < Lane::kPatienceTicks << std::min(departures_, 20)) return false;
  RouteTable* table = errand_.routes.table().get();
  const Shard* shard = table ? table->ShardAt(request_.position) : nullptr;
  Agent* other = nullptr;
  if (shard)
    other = request_.any_replica ? &shard->ReplicaAfter(agent_, errand_.core.cluster().random()) : shard->leader;
  if (!table || (other && other != agent_ && other->Responsive())) return ++departures_, true;
  if (silent_ticks > 0 && (silent_ticks < kElectionTicks || silent_ticks % kSlowSearchTicks == 0)) {
    errand_.routes.Refresh(shard, agent_);
  }
  return false;
}

void Call::WaitForRoutes() {
  waits_for_routes_ = true;
  errand_.routes.AddWaiter(*this);
}

void Call::RoutesChanged(const Failure* failure) {
  waits_for_routes_ = false;
  if (!failure) return Route();
  table_ = nullptr, shard_ = nullptr;
  RetryOrFail(*failure);
}

void Call::OnTimer() {
  if (Clock::now() < errand_.deadline) return Withdraw(), Route();
  if (lane_) {
    // The agent may be frozen, and this call too short-lived for its lane to notice.
    agent_->Suspect();
    errand_.routes.Refresh(shard_, agent_);
    return TimeOut("while waiting for " + agent_->endpoint());
  }
  if (last_failure_) return TimeOut(place_behind_brake_ ? "while the agent was overloaded" : "while waiting to retry");
  std::string asked;
  for (const auto& endpoint : errand_.core.cluster().configured_endpoints())
    asked += (asked.empty() ? "" : ", ") + endpoint;
  TimeOut("while asking " + asked + " for routes");
}

void Call::TimeOut(const std::string& when) {
  Status status{.code = Code::kTimeout, .message = "timed out " + when, .timed_out = true};
  if (last_failure_) {
    status.code = last_failure_->code;
    status.limit = last_failure_->limit;
    status.message += "; the last failure was: " + last_failure_->message;
  }
  Fail(std::move(status));
}

void Call::Fail(Status status) {
  Abort(std::move(status));
  Retire();
}

void Call::Abort(Status status) {
  Withdraw();
  status.may_have_applied = may_have_applied_;
  Reject(std::move(status));
}

void Call::Withdraw() {
  if (place_behind_brake_) brake_->Leave(*std::exchange(place_behind_brake_, std::nullopt));
  if (std::exchange(waits_for_routes_, false)) errand_.routes.RemoveWaiter(*this);
  if (lane_) may_have_applied_ |= std::exchange(lane_, nullptr)->Withdraw(id_in_lane_) && request_.is_write();
}

void Call::Retire() {
  EndSequence();
  errand_.core.Retire(*this);
}

void Call::EndSequence() {
  if (sequence_ != 0) errand_.core.session().End(std::exchange(sequence_, 0));
}

}  // namespace kaiso::internal
