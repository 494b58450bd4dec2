// One request on its way through routing, attempts and backoff.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "codec.h"
#include "core.h"

namespace kaiso::internal {

// Whom a call is for, and until when. The calls of one operation have copies of the same.
struct Errand {
  static Errand Begin(Core& core, RouteCache& routes, Method method, Timeout timeout) {
    return {core, routes, core.DeadlineFor(timeout), core.telemetry().Begin(method, routes.keyspace())};
  }

  // An operation ends once, before its promise is set.
  void End(Code code) const { core.telemetry().End(watch, routes.keyspace(), code); }

  Core& core;
  RouteCache& routes;
  Clock::time_point deadline;
  Watch watch{};
};

// A started call is always in one place: in a lane, behind a brake, among the waiters for routes, or in a pause.
// Threading: any thread may make one. All else belongs to the client's thread.
class Call : public Task, private Attempt, private RouteWaiter {
 public:
  // `further_bytes` is the memory that the call holds beside its request.
  Call(Errand errand, Request request, std::size_t further_bytes = 0);

  void Start() final { Route(); }
  void Abort(Status status) final;

 protected:
  // Comes before each attempt. False means that the call has nothing left to do.
  virtual bool Prepare(RouteTable& /*table*/) { return true; }
  // Takes the response to the request. With a failure, the call goes on as after a failed attempt.
  virtual std::optional<Failure> Accept(Response response) = 0;
  // Takes the call's final failure.
  virtual void Reject(Status status) = 0;

  const Errand errand_;
  Request request_;

 private:
  void AppendTo(std::string& pack, std::uint64_t id, Clock::time_point now) final;
  void Succeeded(Method method, Response response) final;
  void Failed(const Failure& failure) final;
  bool ShouldLeave(int silent_ticks) final;
  void RoutesChanged(const Failure* failure) final;

  void Route();
  bool PassBrake();
  void RetryOrFail(const Failure& failure);
  Clock::duration Backoff(const Failure& failure) const;
  void OnTimer();
  void TimeOut(const std::string& when);
  void Fail(Status status);
  void Retire();
  void EndSequence();
  void WaitForRoutes();
  void Withdraw();

  Timer timer_;
  bool waits_for_routes_ = false;
  // What the latest attempt used, as far as it got.
  std::shared_ptr<RouteTable> table_;
  Shard* shard_ = nullptr;
  Brake* brake_ = nullptr;
  std::optional<Brake::Waiters::iterator> place_behind_brake_;
  bool has_permit_ = false;
  Agent* agent_ = nullptr;
  // Set during an attempt.
  Lane* lane_ = nullptr;
  std::uint64_t id_in_lane_ = 0;
  int waited_ticks_ = 0;

  int failures_ = 0;
  std::optional<Status> last_failure_;
  // The agent of the latest attempt, if another may do better.
  Agent* refuser_ = nullptr;
  // The latest attempt followed a redirect without a pause.
  bool hurried_ = false;
  // Counts the attempts that were given up for lack of an answer.
  int departures_ = 0;

  bool may_have_applied_ = false;
  // Set when a write is sent, and kept for as long as it may have been applied.
  std::uint64_t sequence_ = 0;
  Clock::time_point first_sent_;
};

}  // namespace kaiso::internal
