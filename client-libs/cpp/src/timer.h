// Timers for the client's thread.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <utility>

namespace kaiso::internal {

using Clock = std::chrono::steady_clock;

// A time that has always passed.
constexpr Clock::time_point kAtOnce{};

// Keeps a user's duration from overflowing the clock.
inline Clock::duration Clamp(std::chrono::milliseconds duration) {
  return std::clamp<std::chrono::milliseconds>(duration, {}, std::chrono::years(10));
}

class Timer;

class Timers {
 public:
  // Runs the timers that are due, with those that they make due, and returns when the next one is.
  std::optional<Clock::time_point> RunDue();

 private:
  friend class Timer;
  using Queue = std::multimap<Clock::time_point, Timer*>;
  Queue queue_;
};

// Runs its action once for each Set, unless it is set again or cancelled first. The action may destroy it.
class Timer {
 public:
  Timer(Timers& timers, std::function<void()> action) : timers_(timers), action_(std::move(action)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { Cancel(); }

  void Set(Clock::time_point due) {
    Cancel();
    place_ = timers_.queue_.emplace_hint(timers_.queue_.end(), due, this);
  }
  void SetAfter(Clock::duration delay) { Set(Clock::now() + delay); }
  void Cancel() {
    if (place_) timers_.queue_.erase(*std::exchange(place_, std::nullopt));
  }
  bool is_set() const { return place_.has_value(); }

 private:
  friend class Timers;
  Timers& timers_;
  std::function<void()> action_;
  std::optional<Timers::Queue::iterator> place_;
};

inline std::optional<Clock::time_point> Timers::RunDue() {
  for (const auto now = Clock::now(); !queue_.empty();) {
    const auto [due, timer] = *queue_.begin();
    if (due > now) return due;
    timer->Cancel();
    const std::function<void()> action = timer->action_;
    action();
  }
  return std::nullopt;
}

}  // namespace kaiso::internal
