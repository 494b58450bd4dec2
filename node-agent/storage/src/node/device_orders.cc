#include <algorithm>
#include <filesystem>
#include <format>

#include "log/segment.h"
#include "node/device_keeper.h"

namespace kaiso::storage {
namespace {

constexpr size_t kMaxPathBytes = 1024;
constexpr auto kPatience = std::chrono::seconds(5);
// Of a smaller capacity, so that the device is not full at once.
constexpr double kMostFillAfterResize = 0.85;

// Gives the folder without links, so that what was checked is what is used.
Status Resolve(System& system, const std::string& path, std::string* folder) {
  const auto is_control = [](unsigned char byte) { return byte < 0x20 || byte == 0x7f; };
  if (!path.starts_with('/') || path.size() > kMaxPathBytes || std::ranges::any_of(path, is_control)) {
    return Status::InvalidArgument(std::format(
        "a device's path must begin with \"/\", and be at most {} bytes with no control character", kMaxPathBytes));
  }
  std::error_code error;
  *folder = std::filesystem::canonical(path, error).string();
  if (error) {
    return Status::InvalidArgument(MessageOf(FromErrno(error.value(), "find", path)) +
                                   "; mount the device or create the folder on the node");
  }
  if (PlaceOf(*folder) != *folder)
    return Status::InvalidArgument(path + " leads to a path that is not UTF-8; use another folder");
  for (std::string above = DirectoryOf(*folder); !above.empty(); above = DirectoryOf(above)) {
    if (PathInfo info; system.Stat(JoinPath(above, kMarkerName), &info) == 0) {
      return Status::InvalidArgument(
          std::format("{} lies inside the device {}; give each device a folder of its own", path, above));
    }
  }
  return Status::OK();
}

}  // namespace

Status DeviceKeeper::Begin(Lock* lock) {
  *lock = Lock(mutex_, kPatience);
  return lock->owns_lock() ? Status::OK()
                           : Status::Busy("another change of this node's devices is under way; try again");
}

Status DeviceKeeper::BeginOn(const std::string& name, Lock* lock, Device** device) {
  KAISO_RETURN_IF_ERROR(Begin(lock));
  const std::string place = name.starts_with('/') && name.size() <= kMaxPathBytes ? PlaceOf(name) : "";
  for (Device* candidate : tiers_.devices()) {
    *device = candidate;
    if (candidate->id == name || PlaceOf(candidate->path) == place) return Status::OK();
  }
  return Status::NotFound(
      std::format("this node has no device with the ID or path \"{}\"", name.substr(0, kMaxPathBytes)));
}

Status DeviceKeeper::CheckAddition(TierIndex tier, const DeviceConfig& added) const {
  const Membership membership = markers_.membership();
  if (const auto old = membership.retired.find(added.path); old != membership.retired.end() &&
                                                            old->second.configured_bytes != 0 &&
                                                            old->second.tier != tiers_.tiers()[tier].name) {
    return Status::InvalidArgument(
        std::format("the agent's config lists {} in tier \"{}\"; change it there, and restart the agent", added.path,
                    old->second.tier));
  }
  std::vector<TierConfig> tiers = tiers_.tiers();
  for (TierConfig& config : tiers) config.devices.clear();
  for (const Device* device : tiers_.devices()) {
    // One that has a problem may hang.
    tiers[device->tier_index].devices.push_back({.path = device->path,
                                                 .capacity_bytes = device->space.capacity(),
                                                 .standing = device->standing,
                                                 .absence = device->problem()});
  }
  tiers[tier].devices.push_back(added);
  return CheckTiers(tiers_.system(), tiers);
}

Status DeviceKeeper::Enrol(Device& device) {
  KAISO_RETURN_IF_ERROR(markers_.Prepare(device));
  KAISO_RETURN_IF_ERROR(profiles_.Load(device));
  KAISO_RETURN_IF_ERROR(markers_.Change([&](Membership& next) {
    const auto old = next.retired.extract(device.path);
    next.members[device.id] = {.tier = device.tier.name,
                               .path = device.path,
                               .is_cache = device.tier.role == TierRole::kCache,
                               .capacity_bytes = device.space.capacity(),
                               .configured_bytes = old ? old.mapped().configured_bytes : 0};
  }));
  // Only now, so that an addition that fails leaves a folder that can be added again.
  if (const Status made = tiers_.tables().LoadCache(device); !made.ok())
    tiers_.events().Add(Severity::kWarning, MessageOf(made));
  return Status::OK();
}

Status DeviceKeeper::Add(const std::string& tier_name, const std::string& path, uint64_t capacity_bytes) {
  const std::vector<TierConfig>& tiers = tiers_.tiers();
  const TierIndex tier = std::ranges::find(tiers, tier_name, &TierConfig::name) - tiers.begin();
  if (tier == tiers.size()) {
    KAISO_RETURN_IF_ERROR(CheckName("the tier name", tier_name));
    return Status::InvalidArgument(
        std::format("this node has no tier \"{}\"; a new tier goes in the agent's config", tier_name));
  }
  DeviceConfig config{.capacity_bytes = capacity_bytes};
  KAISO_RETURN_IF_ERROR(Resolve(tiers_.system(), path, &config.path));
  Lock lock;
  KAISO_RETURN_IF_ERROR(Begin(&lock));
  for (const Device* device : tiers_.devices()) {
    if (PlaceOf(device->path) != config.path) continue;
    if (device->tier_index == tier && device->space.capacity() == capacity_bytes &&
        device->standing == Standing::kActive)
      return Status::OK();
    return Status::InvalidArgument(std::format(
        "{} is a device of tier \"{}\" already; resize or undrain it, or remove it first", path, device->tier.name));
  }
  KAISO_RETURN_IF_ERROR(CheckAddition(tier, config));

  Device* device = nullptr;
  config.standing = Standing::kRemoved;  // Nothing sees it until it is a member.
  KAISO_RETURN_IF_ERROR(tiers_.AddDevice(tier, config, &device));
  if (Status enrolled = Enrol(*device); !enrolled.ok()) {
    device->lock = File();
    return enrolled;
  }
  device->standing = Standing::kActive;
  tiers_.Resize(*device, capacity_bytes);  // For its limits.
  if (watch_) watch_->Watch(*device);
  tiers_.events().Add(Severity::kInfo, std::format("added {} to tier \"{}\"", device->path, tier_name));
  return Status::OK();
}

Status DeviceKeeper::Resize(const std::string& name, uint64_t capacity_bytes) {
  Lock lock;
  Device* device = nullptr;
  KAISO_RETURN_IF_ERROR(BeginOn(name, &lock, &device));
  KAISO_RETURN_IF_ERROR(CheckCapacity(device->path, capacity_bytes));
  const uint64_t least = ShareOf(device->data_bytes(), 1 / kMostFillAfterResize);
  if (capacity_bytes < device->space.capacity() && capacity_bytes < least) {
    return Status::NoSpace(std::format("the data on {} would not fit; give it at least {} MiB, or drain it first",
                                       device->path, RoundUp(least, kMiB) / kMiB));
  }
  KAISO_RETURN_IF_ERROR(
      markers_.Change([&](Membership& next) { next.members.at(device->id).capacity_bytes = capacity_bytes; }));
  tiers_.Resize(*device, capacity_bytes);
  tiers_.events().Add(Severity::kInfo, std::format("resized {} to {} bytes", device->path, capacity_bytes));
  return Status::OK();
}

Status DeviceKeeper::Drain(const std::string& name) {
  Lock lock;
  Device* device = nullptr;
  KAISO_RETURN_IF_ERROR(BeginOn(name, &lock, &device));
  if (device->standing == Standing::kDraining) return Status::OK();
  if (device->gone())
    return Status::InvalidArgument(
        device->path + " cannot be read, so it cannot be drained; remove it once its replicas have been rebuilt");
  KAISO_RETURN_IF_ERROR(CheckRoomElsewhere(*device));
  KAISO_RETURN_IF_ERROR(SetStanding(*device, Standing::kDraining));
  tiers_.events().Add(Severity::kInfo, "draining " + device->path);
  return Status::OK();
}

Status DeviceKeeper::Undrain(const std::string& name) {
  Lock lock;
  Device* device = nullptr;
  KAISO_RETURN_IF_ERROR(BeginOn(name, &lock, &device));
  KAISO_RETURN_IF_ERROR(device->standing == Standing::kFailed ? Revive(*device)
                                                              : SetStanding(*device, Standing::kActive));
  if (device->works()) device->space.SetClosed(false);  // After a removal that failed.
  return Status::OK();
}

Status DeviceKeeper::CheckRemoval(const Device& device) {
  const auto stays = [&](const Device* other) {
    return other != &device && other->standing == Standing::kActive && !other->gone();
  };
  if (std::ranges::none_of(tiers_.DevicesOf(device.tier_index), stays)) {
    return Status::InvalidArgument(std::format("{} is the last device of tier \"{}\" that is in use; add another first",
                                               device.path, device.tier.name));
  }
  if (device.standing == Standing::kActive) return Status::InvalidArgument(device.path + " is in use; drain it first");
  // A start finds the other devices through one that the config lists.
  const auto leads_to_the_rest = [&](const auto& entry) {
    const Member& member = entry.second;
    return entry.first != device.id && !member.is_cache && member.configured_bytes != 0 &&
           member.standing != Standing::kFailed;
  };
  if (std::ranges::none_of(markers_.membership().members, leads_to_the_rest)) {
    return Status::InvalidArgument(
        device.path +
        " is the last data device that the agent's config lists; list another there, and restart the agent first");
  }
  const bool failed = device.standing == Standing::kFailed;
  Status empty = instances_.RequireNoneOn(device);
  if (empty.ok() && &tiers_.home().device() == &device)
    empty = Status::Busy(device.path + " still has the node's catalogue");
  if (empty.ok())
    empty =
        tiers_.home().Use(kLogListingName, [&](const std::string& path) { return CheckLogIsElsewhere(device, path); });
  if (!empty.IsBusy()) return empty;
  return Status::Busy(
      MessageOf(empty) +
      (failed ? "; wait until they have been rebuilt. A shard's only copy stays until its keyspace is deleted"
              : "; wait until it is drained"));
}

// The marker goes last.
Status DeviceKeeper::Wipe(const Device& device) {
  System& system = tiers_.system();
  KAISO_RETURN_IF_ERROR(tiers_.home().ClearFormer(device));
  KAISO_RETURN_IF_ERROR(RemoveDirectory(system, SegmentDirectory(device)));
  KAISO_RETURN_IF_ERROR(tiers_.tables().RemoveCache(device));
  KAISO_RETURN_IF_ERROR(profiles_.Remove(device));
  for (const std::string_view name : {kProbeName, kMarkerName})
    KAISO_RETURN_IF_ERROR(RemoveFile(system, JoinPath(device.path, name)));
  return SyncDirectory(system, device.path);
}

Status DeviceKeeper::Remove(const std::string& name) {
  Lock lock;
  Device* device = nullptr;
  KAISO_RETURN_IF_ERROR(BeginOn(name, &lock, &device));
  KAISO_RETURN_IF_ERROR(CheckRemoval(*device));
  KAISO_RETURN_IF_ERROR(markers_.Spread());  // No marker may need this one to find the home.
  const bool works = device->works();
  device->space.SetClosed(true);
  if (works && device->space.Used() > 0) {
    device->space.SetClosed(false);
    return Status::Busy(device->path + " still has files in use; wait until it is drained");
  }
  KAISO_RETURN_IF_ERROR(markers_.Change([&](Membership& next) {
    const Member member = next.members.extract(device->id).mapped();
    next.retired[member.path] = member;  // The config may have come to list it since the start.
  }));
  device->standing = Standing::kRemoved;
  // The marker keeps others out of the folder until it is wiped.
  if (watch_) {
    watch_->Forget(*device);  // It drops the lock, which a probe may be using.
  } else {
    device->lock = File();
  }
  // Until the others have the news, a start could still look for this one's marker.
  Status wiped = markers_.Spread();
  if (wiped.ok() && works) {
    const std::string problem = device->problem();  // Its last probe may have hung.
    wiped = problem.empty() ? Wipe(*device) : Status::IOError(problem);
  }
  tiers_.events().Add(
      wiped.ok() ? Severity::kInfo : Severity::kWarning,
      "removed " + device->path + (wiped.ok() ? "" : ", but left some files there: " + MessageOf(wiped)));
  return Status::OK();
}

}  // namespace kaiso::storage
