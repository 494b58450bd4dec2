#include <algorithm>
#include <tuple>
#include <utility>

#include "log/segments.h"

namespace kaiso::storage {

// The log's tier, the slower ones, and last the faster ones. A device that fails takes every replica with it if it
// has any of the log, so within a tier the log keeps to one while that has room: the home, or else the first.
Devices Segments::Candidates() const {
  const TierIndex wanted = tiers_.scheme()->log_tier;
  std::map<std::tuple<bool, size_t, int64_t, bool, DeviceIndex>, Device*> ranked;
  for (Device* device : tiers_.devices()) {
    if (device->tier.role != TierRole::kData || device->gone()) continue;
    const TierIndex tier = device->tier_index;
    const size_t distance = tier >= wanted ? tier - wanted : kMaxTiers + wanted - tier;
    const int64_t room = std::min(device->space.Room(Use::kLog), static_cast<int64_t>(full_size_bytes_));
    ranked[{!device->usable(), distance, -room, device != &tiers_.home().device(), device->index}] = device;
  }
  Devices devices;
  for (const auto& entry : ranked) devices.push_back(entry.second);
  return devices;
}

// Null if there is none.
Device* Segments::Refuge() const {
  for (Device* device : Candidates()) {
    if (device->usable() && std::cmp_greater_equal(device->space.Room(Use::kLog), full_size_bytes_)) return device;
  }
  return nullptr;
}

bool Segments::MustLeave(const Segment& segment) const { return segment.device().leaving() && Refuge() != nullptr; }

Status Segments::ReplaceLeavingSpare() {
  std::scoped_lock lock(files_mutex_);
  if (reusable_ != nullptr && reusable_->device().leaving()) garbage_.push_back(std::exchange(reusable_, nullptr));
  // The next segment is the spare, or if there is none, one like the newest.
  const std::shared_ptr<const Segment> next = spare_ != nullptr ? spare_ : Newest();
  if (next != nullptr && MustLeave(*next)) {
    KAISO_RETURN_IF_ERROR(ReplaceSpare(kLeastBytes, std::clamp(next->bytes, kLeastBytes, full_size_bytes_)));
    if (spare_->device().leaving()) return Status::NoSpace("no other device has room for the commit log");
  }
  return Sweep();
}

Status Segments::MoveOne(bool* moved) {
  *moved = false;
  std::unique_lock lock(files_mutex_);
  const auto found = std::ranges::find_if(in_use_, [](const auto& entry) { return entry.second->device().leaving(); });
  Device* const refuge = Refuge();
  if (found == in_use_.end() || found->second == in_use_.rbegin()->second || refuge == nullptr) return Status::OK();
  const std::shared_ptr<Segment> old = found->second;
  // The segment may have been on the refuge before, and its old file must not be taken for the new one.
  if (!unwanted_.empty()) KAISO_RETURN_IF_ERROR(List());
  if (reusable_ != nullptr && reusable_->number == old->number) garbage_.push_back(std::exchange(reusable_, nullptr));
  KAISO_RETURN_IF_ERROR(Sweep());
  if (refuge == &old->device()) return Status::OK();  // It has just been told to stay.

  lock.unlock();
  const auto copy = std::make_shared<Segment>(old->number, old->bytes, old->salt, old->first_sequence,
                                              std::make_shared<Copy>(*refuge, Use::kLog));
  const Status copied = CopySegmentFile(tiers_, *old, *copy);
  lock.lock();
  if (const bool dropped = Find(old->number) != old; dropped || !copied.ok()) {
    garbage_.push_back(copy);
    *moved = dropped;
    return dropped ? Sweep() : copied;
  }
  {
    std::scoped_lock in_use_lock(in_use_mutex_);
    in_use_[old->number] = copy;
  }
  unwanted_.push_back(old);
  *moved = true;
  return List();
}

}  // namespace kaiso::storage
