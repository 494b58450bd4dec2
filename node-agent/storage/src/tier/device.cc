#include "tier/device.h"

#include <utility>

namespace kaiso::storage {

std::string Device::problem() const {
  std::scoped_lock guard(problem_mutex_);
  return problem_;
}

void Device::SetProblem(std::string problem) {
  std::scoped_lock guard(problem_mutex_);
  if (tier.role == TierRole::kCache) space.SetClosed(!problem.empty());
  problem_ = std::move(problem);
}

DeviceCosts Device::costs() const {
  std::scoped_lock guard(costs_mutex_);
  return costs_;
}

void Device::SetCosts(const DeviceCosts& costs) {
  std::scoped_lock guard(costs_mutex_);
  costs_ = costs;
}

Status Device::Excuse(Status status) {
  if (tier.role != TierRole::kCache || !(status.IsIOError() || status.IsCorruption())) return status;
  SetProblem(MessageOf(status));
  return Status::OK();
}

}  // namespace kaiso::storage
