#include "node/device_keeper.h"

#include <algorithm>
#include <format>
#include <numeric>

#include "log/listing.h"

namespace kaiso::storage {
namespace {

constexpr int kFailedProbesUntilLost = 30;
// Of each device that takes another's files.
constexpr double kShareKeptFree = 0.08;

}  // namespace

Status DeviceKeeper::Tend() {
  std::scoped_lock lock(mutex_);
  Status failure;
  const auto note = [&](const Status& status) {
    if (failure.ok()) failure = status;
  };
  for (Device* device : tiers_.devices()) {
    if (device->standing == Standing::kFailed) continue;
    if (device->failed_probes >= kFailedProbesUntilLost) note(GiveUp(*device));
    if (device->absent && device->standing != Standing::kFailed && device->failed_probes == 0) note(Revive(*device));
    // A slow device is better than none.
    device->shunned = device->slow && (device->shunned || CheckRoomElsewhere(*device).ok());
  }
  note(MoveHome());
  note(markers_.Spread());
  return failure;
}

bool DeviceKeeper::HasUsableSibling(const Device& device) const {
  return std::ranges::any_of(tiers_.DevicesOf(device.tier_index),
                             [&](const Device* other) { return other != &device && other->usable(); });
}

bool DeviceKeeper::IsEmptied(const Device& device) const {
  return device.leaving() && !device.gone() && device.space.Used() == 0 && &tiers_.home().device() != &device &&
         (instances_.CountOn(device) == 0 || !HasUsableSibling(device));
}

Status DeviceKeeper::CheckRoomElsewhere(const Device& device) const {
  if (device.tier.role == TierRole::kCache) return Status::OK();
  const auto volume = [&](const Device& of) { return watch_ ? watch_->VolumeOf(of) : Volume(); };
  uint64_t needed = 0;
  uint64_t room = 0;
  std::vector<uint64_t> most_in_tier(tiers_.tiers().size());
  bool has_other = false;
  for (const Device* other : tiers_.devices()) {
    if (other->tier.role != TierRole::kData || other->gone()) continue;
    if (other == &device || other->leaving()) needed += other->data_bytes();
    if (other == &device || !other->usable()) continue;
    has_other = true;
    uint64_t free = SubtractOrZero(std::max<int64_t>(other->space.Room(Use::kTable), 0),
                                   ShareOf(other->space.capacity(), kShareKeptFree));
    if (const Volume its = volume(*other); its.id != volume(device).id) {
      free = std::min(free, std::min(its.free_bytes, free) + other->space.Used(Use::kCache));
    }
    room += free;
    most_in_tier[other->tier_index] = std::max(most_in_tier[other->tier_index], free);
  }
  if (!has_other) {
    return Status::InvalidArgument(
        device.path + " is the last data device of this node that works; add another first, or drain the node");
  }
  if (needed <= room) {  // A replica has only one device in each tier.
    needed = instances_.LargestGroupOn(device);
    room = std::reduce(most_in_tier.begin(), most_in_tier.end());
  }
  if (needed <= room) return Status::OK();
  return Status::NoSpace(
      std::format("the data on {} would not fit elsewhere: {} MiB would have to go where there is room for {} MiB; add "
                  "a device or enlarge one first",
                  device.path, RoundUp(needed, kMiB) / kMiB, room / kMiB));
}

Status DeviceKeeper::SetStanding(Device& device, Standing standing) {
  KAISO_RETURN_IF_ERROR(markers_.Change([&](Membership& next) { next.members.at(device.id).standing = standing; }));
  device.standing = standing;
  return Status::OK();
}

Status DeviceKeeper::CheckLogIsElsewhere(const Device& device, const std::string& listing_path) const {
  bool listed = false;
  KAISO_RETURN_IF_ERROR(ListsSegmentOn(tiers_.system(), listing_path, device, &listed));
  return listed ? Status::Busy(device.path + " has a part of the commit log") : Status::OK();
}

// It deletes nothing, so it can be undone. A device that every replica needs is not given up: the node stays sick.
Status DeviceKeeper::GiveUp(Device& device) {
  if (device.tier.role != TierRole::kData || &tiers_.home().device() == &device || !HasUsableSibling(device))
    return Status::OK();
  const auto record = [&](const std::string& path) {
    KAISO_RETURN_IF_ERROR(CheckLogIsElsewhere(device, path));
    return SetStanding(device, Standing::kFailed);
  };
  KAISO_RETURN_IF_ERROR(tiers_.home().UseAlone(kLogListingName, record));
  tiers_.tables().Abandon(device);
  device.lock = File();  // So that it can be unmounted, once Instances::Rehome has closed its tables.
  tiers_.events().Add(Severity::kError, std::format("gave up {}, and the {} replicas on it: {}", device.path,
                                                    instances_.CountOn(device), device.problem()));
  return Status::OK();
}

Status DeviceKeeper::Revive(Device& device) {
  KAISO_RETURN_IF_ERROR(markers_.Recognise(device));
  if (Status cleared = instances_.ClearLeftovers(device); !cleared.ok()) {
    device.lock = File();
    return cleared;
  }
  KAISO_RETURN_IF_ERROR(tiers_.tables().ClearCache(device));
  KAISO_RETURN_IF_ERROR(profiles_.Load(device));
  if (device.standing == Standing::kFailed) KAISO_RETURN_IF_ERROR(SetStanding(device, Standing::kActive));
  device.failed_probes = 0;
  device.SetProblem("");
  device.absent = false;
  tiers_.events().Add(Severity::kInfo, "took back " + device.path);
  return Status::OK();
}

// The home is the fastest data device, since the commit log waits for its listing. It leaves a disk for memory only if
// it must.
Status DeviceKeeper::MoveHome() {
  const Device& home = tiers_.home().device();
  Devices others = tiers_.devices();
  std::erase_if(others, [&](const Device* other) {
    const bool better = other->tier_index < home.tier_index && (home.in_memory || !other->in_memory);
    return other == &home || other->tier.role != TierRole::kData || !other->usable() || !(home.leaving() || better);
  });
  if (others.empty() || !home.works()) return Status::OK();
  Device& target = *std::ranges::min(others, {}, [&](const Device* other) {
    return std::pair(other->in_memory && !home.in_memory, other->tier_index);
  });
  return tiers_.home().MoveTo(target,
                              [&] { return markers_.Change([&](Membership& next) { next.home = target.id; }); });
}

}  // namespace kaiso::storage
