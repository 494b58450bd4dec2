#include "brake.h"

namespace kaiso::internal {
namespace {

// How many permits must go unused for the brake to let go.
constexpr int kMostSparePermits = 64;

}  // namespace

bool Brake::Admit() {
  if (!refusal_) return true;
  if (spare_permits_ == 0) return false;
  --spare_permits_;
  return true;
}

// In plain order, under a lasting flood, each call would go just before its deadline. So one that has used up most
// of its time goes only if no other waits.
Brake::Waiters::iterator Brake::Wait(Clock::time_point deadline, std::function<void()> permitted) {
  return waiters_.emplace(deadline - (deadline - Clock::now()) / 8, std::move(permitted));
}

void Brake::Note(const Failure* failure) {
  if (pausing_) return;
  if (failure && failure->status.code == Code::kOverloaded && failure->retry_after.count() > 0) {
    refusal_ = *failure;
    pausing_ = true;
    spare_permits_ = 0;
    SetTick();
  } else if (refusal_) {
    Permit();
    Permit();
  }
}

// It goes on after the pause, so that a call which is slow to be answered holds no other back for long.
void Brake::Tick() {
  pausing_ = false;
  SetTick();
  Permit();
}

// The pause varies, so that clients do not come back together.
void Brake::SetTick() {
  const Clock::duration pause = Clamp(refusal_->retry_after);
  tick_.SetAfter(pause + Clock::duration(random_() % (pause.count() / 2)));
}

void Brake::Permit() {
  if (!waiters_.empty()) {
    const auto first_in_time = waiters_.lower_bound(Clock::now());
    waiters_.extract(first_in_time == waiters_.end() ? std::prev(first_in_time) : first_in_time).mapped()();
  } else if (++spare_permits_ > kMostSparePermits) {
    refusal_.reset();
    tick_.Cancel();
  }
}

}  // namespace kaiso::internal
