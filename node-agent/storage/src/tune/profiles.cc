#include "tune/profiles.h"

#include "profile/profiler.h"
#include "tune/json_forms.h"

namespace kaiso::storage {
namespace {

std::string ProfilePath(const Device& device) { return JoinPath(device.path, "profile"); }
std::string ScratchDirectory(const Device& device) { return JoinPath(device.path, "profiling"); }

// A profile holds only for the way that the device was driven.
Json SetupOf(const Device& device) {
  return {{"driver", kDriverNames[static_cast<size_t>(device.tier.driver)]},
          {"buffered", device.tier.buffered},
          {"model", device.model == nullptr ? "" : device.model->Describe()}};
}

std::optional<DeviceProfile> KeptProfile(System& system, const Device& device) {
  std::string content;
  DeviceProfile profile;
  const auto parse = [&](const Json& json) {
    return json.at("setup") == SetupOf(device) ? ParseProfile(json.at("profile"), &profile) : Status::NotFound();
  };
  const bool usable = ReadDocument(system, ProfilePath(device), &content).ok() && ParseJson(content, "", parse).ok();
  return usable ? std::optional(profile) : std::nullopt;
}

}  // namespace

Status Profiles::Load(const Device& device) {
  KAISO_RETURN_IF_ERROR(RemoveDirectory(tiers_.system(), ScratchDirectory(device)));
  const auto profile = device.tier.profile ? device.tier.profile : KeptProfile(tiers_.system(), device);
  std::scoped_lock lock(mutex_);
  if (profile) profiles_[device.index] = *profile;
  return Status::OK();
}

Status Profiles::Remove(const Device& device) {
  KAISO_RETURN_IF_ERROR(RemoveDirectory(tiers_.system(), ScratchDirectory(device)));
  return RemoveFile(tiers_.system(), ProfilePath(device));
}

std::optional<DeviceProfile> Profiles::Of(const Device& device) const {
  std::scoped_lock lock(mutex_);
  const auto found = profiles_.find(device.index);
  return found == profiles_.end() ? std::nullopt : std::optional(found->second);
}

Status Profiles::Measure(Device& device, const std::stop_token& stop) {
  if (device.left_out()) return Status::IOError(device.problem());
  std::scoped_lock measuring(measuring_mutex_);
  System& system = tiers_.system();
  const uint64_t spare = std::max<int64_t>(device.space.Room(Use::kTable), 0) / 4;
  const uint64_t space_bytes = std::clamp(spare, kLeastProfileBytes, kMostProfileBytes);
  Copy scratch(device, Use::kTable);
  KAISO_RETURN_IF_ERROR(tiers_.Reserve(scratch, space_bytes));

  const std::string directory = ScratchDirectory(device);
  KAISO_RETURN_IF_ERROR(MakeDirectory(system, directory));
  DeviceProfile profile;
  measuring_ = &device;
  const Status measured = MeasureDevice(system, *device.driver, directory, space_bytes, stop, &profile);
  measuring_ = nullptr;
  KAISO_RETURN_IF_ERROR(RemoveDirectory(system, directory));
  KAISO_RETURN_IF_ERROR(measured);
  {
    std::scoped_lock lock(mutex_);
    profiles_[device.index] = profile;
  }
  return WriteDocument(system, ProfilePath(device),
                       Dump({{"setup", SetupOf(device)}, {"profile", ProfileJson(profile)}}));
}

void Profiles::MeasureMissing(const std::stop_token& stop) {
  for (const auto& device : tiers_.devices()) {
    if (Of(*device) || device->left_out() || device->leaving()) continue;
    const Status measured = Measure(*device, stop);
    if (stop.stop_requested()) return;
    if (measured.ok()) {
      tiers_.events().Add(Severity::kInfo, "measured " + device->path);
    } else {
      tiers_.events().Add(Severity::kWarning,
                          std::format("could not measure {}: {}", device->path, MessageOf(measured)));
    }
  }
}

}  // namespace kaiso::storage
