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

Status Device::Excuse(Status status) {
  if (tier.role != TierRole::kCache || !(status.IsIOError() || status.IsCorruption())) return status;
  SetProblem(MessageOf(status));
  return Status::OK();
}

}  // namespace kaiso::storage
