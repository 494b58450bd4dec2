#include "tier/tier_config.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <format>
#include <map>
#include <set>

namespace kaiso::storage {
namespace {

Status Refuse(const TierConfig& tier, std::string_view problem) {
  return Status::InvalidArgument(std::format("tier \"{}\": {}", tier.name, problem));
}

// Whether the path is at fault, and not the device.
bool IsMistake(int error) {
  return error == ENOENT || error == ENOTDIR || error == EACCES || error == ELOOP || error == ENAMETOOLONG;
}

Status CheckDevice(System& system, const TierConfig& tier, const DeviceConfig& device) {
  if (const Status sized = CheckCapacity(device.path, device.capacity_bytes); !sized.ok())
    return Refuse(tier, MessageOf(sized));
  if (device.gone()) return Status::OK();
  PathInfo info;
  if (const int error = system.Stat(device.path, &info); error != 0) {
    const std::string cause = MessageOf(FromErrno(error, "find", device.path));
    if (IsMistake(error)) return Refuse(tier, cause + "; mount the device or create the folder");
    if (tier.role == TierRole::kCache) return Status::OK();  // It will be left out.
    return Status::IOError(std::format("tier \"{}\": {}; check the device", tier.name, cause));
  }
  if (!info.is_directory) return Refuse(tier, device.path + " is not a folder; name a folder on the device");
  if (tier.role == TierRole::kData && !tier.allow_volatile && system.IsInMemory(device.path)) {
    return Refuse(tier, device.path +
                            " is in memory (tmpfs), so a power cut would lose data; use a device, give the tier "
                            "the role \"cache\", or set allowVolatile");
  }
  return Status::OK();
}

Status CheckFoldersAreApart(const std::vector<TierConfig>& tiers) {
  std::map<std::string, std::string> tier_by_folder;
  for (const TierConfig& tier : tiers) {
    for (const DeviceConfig& device : tier.devices) {
      if (device.gone()) continue;
      std::error_code error;
      const std::string folder = (std::filesystem::canonical(device.path, error) / "").string();
      if (error && tier.role == TierRole::kCache) continue;
      KAISO_RETURN_IF_ERROR(FromErrno(error.value(), "resolve", device.path));
      for (const auto& [other, other_tier] : tier_by_folder) {
        if (folder.starts_with(other) || other.starts_with(folder)) {
          return Refuse(tier, std::format("{} overlaps {} of tier \"{}\"; give each device a folder of its own",
                                          device.path, other, other_tier));
        }
      }
      tier_by_folder[folder] = tier.name;
    }
  }
  return Status::OK();
}

}  // namespace

Status CheckName(std::string_view what, std::string_view name) {
  constexpr size_t kMaxNameBytes = 64;
  if (!name.empty() && name.size() <= kMaxNameBytes &&
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos) {
    return Status::OK();
  }
  return Status::InvalidArgument(
      std::format(R"({} "{}" must be 1 to 64 of a-z, 0-9 and "-")", what, name.substr(0, kMaxNameBytes)));
}

Status CheckCapacity(const std::string& path, uint64_t capacity_bytes) {
  if (capacity_bytes >= kLeastCapacityBytes && capacity_bytes <= kMostCapacityBytes) return Status::OK();
  return Status::InvalidArgument(std::format("give {} a capacity of 2 MiB to 1 EiB", path));
}

Status CheckTiers(System& system, const std::vector<TierConfig>& tiers) {
  if (tiers.size() > kMaxTiers) return Status::InvalidArgument(std::format("a node has at most {} tiers", kMaxTiers));
  if (std::ranges::count(tiers, TierRole::kData, &TierConfig::role) == 0) {
    return Status::InvalidArgument("a node needs at least one tier with the role \"data\"");
  }
  std::set<std::string> names;
  for (const TierConfig& tier : tiers) {
    KAISO_RETURN_IF_ERROR(CheckName("the tier name", tier.name));
    if (!names.insert(tier.name).second) return Refuse(tier, "it is listed twice; give each tier its own name");
    if (tier.devices.empty() || tier.devices.size() > kMaxDevicesPerTier) {
      return Refuse(tier, std::format("list 1 to {} devices", kMaxDevicesPerTier));
    }
    if (std::ranges::all_of(tier.devices,
                            [](const DeviceConfig& device) { return device.standing == Standing::kFailed; })) {
      return Refuse(tier, "all of its devices have failed; list one that works");
    }
    for (const DeviceConfig& device : tier.devices) KAISO_RETURN_IF_ERROR(CheckDevice(system, tier, device));
  }
  return CheckFoldersAreApart(tiers);
}

}  // namespace kaiso::storage
