// Holds calls back while an agent refuses them as overloaded.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <random>

#include "failure.h"
#include "timer.h"

namespace kaiso::internal {

// With it the agent sees about as many calls as it can take, however many the program makes. After a refusal's
// pause one call goes, and each answer that is no such refusal lets two more go.
class Brake {
 public:
  // By the time at which each gives up its place.
  using Waiters = std::multimap<Clock::time_point, std::function<void()>>;

  Brake(Timers& timers, std::mt19937_64& random) : random_(random), tick_(timers, [this] { Tick(); }) {}

  // Whether a call may go now. If not, `refusal` says why.
  bool Admit();
  const Status& refusal() const { return refusal_->status; }

  // `permitted` runs once the call may go, and has left the queue.
  Waiters::iterator Wait(Clock::time_point deadline, std::function<void()> permitted);
  void Leave(Waiters::iterator place) { waiters_.erase(place); }

  // Takes the outcome of an attempt: null for a success.
  void Note(const Failure* failure);

 private:
  void Tick();
  void SetTick();
  void Permit();

  std::mt19937_64& random_;
  // Set while the brake is on.
  std::optional<Failure> refusal_;
  bool pausing_ = false;
  int spare_permits_ = 0;
  Waiters waiters_;
  Timer tick_;
};

}  // namespace kaiso::internal
