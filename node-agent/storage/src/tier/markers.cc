#include "tier/markers.h"

#include <fcntl.h>

#include <cerrno>
#include <format>
#include <optional>

#include "base/random.h"

namespace kaiso::storage {
namespace {

std::string About(const Device& device, std::string_view problem) {
  return std::format("tier \"{}\": {}", device.tier.name, problem);
}

Status Lock(System& system, Device& device) {
  device.lock = File();
  if (const int error = File::TryOpen(system, device.path, O_RDONLY | O_DIRECTORY, &device.lock); error != 0) {
    const char* fix = error == EACCES ? "" : "; check the device";
    return Status::IOError(About(device, MessageOf(FromErrno(error, "open", device.path)) + fix));
  }
  // A file system that has turned read-only is a failing device, which is for the probes to judge.
  if (system.CheckWritable(device.path) == EACCES) {
    return Status::IOError(About(device, MessageOf(FromErrno(EACCES, "write to", device.path))));
  }
  const int error = system.Lock(device.lock.fd());
  if (error != EWOULDBLOCK) return FromErrno(error, "lock", device.path);
  return Status::Busy(
      About(device, device.path + " is in use by another Kaiso process; stop that one, or use other folders"));
}

Status LockAndReadMarker(System& system, Device& device, std::optional<Marker>* marker) {
  KAISO_RETURN_IF_ERROR(Lock(system, device));
  Status read = ReadMarker(system, device.path, &marker->emplace());
  if (!read.ok()) marker->reset();
  return read.IsPathNotFound() ? Status::OK() : read;
}

// Gives a name in the folder, besides a marker, that is not Kaiso's to overwrite. Empty if there is none.
Status FindStranger(System& system, const Device& device, std::string* stranger) {
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system, device.path, &names));
  for (const std::string& name : names) {
    const bool is_marker = name == kMarkerName || name == std::string(kMarkerName).append(kStagedSuffix);
    if (!is_marker && name != "lost+found" && name != kProbeName) *stranger = name;
  }
  return Status::OK();
}

Status CheckBlank(System& system, const Device& device) {
  std::string name;
  KAISO_RETURN_IF_ERROR(FindStranger(system, device, &name));
  if (name.empty()) return Status::OK();
  return Status::InvalidArgument(About(
      device, std::format("{} holds \"{}\" but no {} marker; use an empty folder", device.path, name, kMarkerName)));
}

Status CheckMarker(const Device& device, const Marker& marker, const Membership& found) {
  const Membership& own = marker.membership;
  if (own.node != found.node && !found.node.empty()) {
    return Status::InvalidArgument(About(
        device, std::format("{} belongs to node {}, and the devices before it to node {}; check the paths and mounts",
                            device.path, own.node, found.node)));
  }
  if (found.node.empty() || own.generation > found.generation) {
    return Status::Busy(About(device, "the marker of " + device.path + " changed during the start; start again"));
  }
  if (device.tier.role == TierRole::kData && own.members.contains(marker.device) &&
      !found.members.contains(marker.device)) {
    return Status::InvalidArgument(
        About(device, device.path + " was removed from this node; empty it, or do not list it"));
  }
  return Status::OK();
}

}  // namespace

Status MarkerSet::CheckMembers(const Membership& found) const {
  std::map<std::string, const Device*> present;
  for (const Device* device : tiers_.devices()) {
    if (const auto [other, added] = present.emplace(device->id, device); !added) {
      return Status::InvalidArgument(
          About(*device, std::format("{} is a copy of {}; list only one of them", device->path, other->second->path)));
    }
  }
  for (const auto& [id, member] : found.members) {
    if (member.is_cache) continue;
    const auto device = present.find(id);
    if (device == present.end()) {
      return Status::Corruption(std::format(
          "tier \"{}\": its device {}, last seen at {}, is missing or empty, and this node's data is not whole without "
          "it; "
          "mount it and list it again, or if it is dead and its tier has another, list it with \"failed: true\"; or "
          "empty every tier to start a new node",
          member.tier, id, member.path));
    }
    if (device->second->tier.role != TierRole::kData) {
      return Status::InvalidArgument(
          About(*device->second, device->second->path + " holds data, so its role must stay \"data\""));
    }
  }
  return Status::OK();
}

Status MarkerSet::Claim(Membership found) {
  System& system = tiers_.system();
  Devices blank;
  for (Device* device : tiers_.devices()) {
    if (device->gone()) continue;
    std::optional<Marker> marker;
    KAISO_RETURN_IF_ERROR(device->Excuse(LockAndReadMarker(system, *device, &marker)));
    if (marker) {
      KAISO_RETURN_IF_ERROR(CheckMarker(*device, *marker, found));
      device->id = marker->device;
      continue;
    }
    if (!device->left_out()) blank.push_back(device);
    // A cache may come back blank, and still be the same member.
    const auto member = found.members.find(device->id);
    if (member == found.members.end() || !member->second.is_cache) device->id = RandomId();
  }
  KAISO_RETURN_IF_ERROR(CheckMembers(found));
  for (Device* device : blank) KAISO_RETURN_IF_ERROR(device->Excuse(CheckBlank(system, *device)));

  if (found.node.empty()) found.node = RandomId();
  // No marker requires a new device until all have one, so a crash here strands nothing.
  for (Device* device : blank) {
    if (!device->left_out()) KAISO_RETURN_IF_ERROR(device->Excuse(Write(*device, found)));
  }
  if (!found.home.empty()) tiers_.home().Set(*tiers_.FindDevice(found.home));
  last_generation_ = found.generation;
  Set(std::move(found));
  return Status::OK();
}

Status MarkerSet::Establish() {
  std::scoped_lock lock(writing_mutex_);
  Device& home = tiers_.home().device();
  Membership next = membership();
  next.home = home.id;
  next.members.clear();
  for (TierIndex tier = 0; tier < tiers_.tiers().size(); ++tier) {
    const std::vector<DeviceConfig>& configs = tiers_.tiers()[tier].devices;
    for (size_t position = 0; const Device* device : tiers_.DevicesOf(tier)) {
      next.members[device->id] = {device->tier.name, PlaceOf(device->path),    device->tier.role == TierRole::kCache,
                                  device->standing,  device->space.capacity(), configs[position++].configured_bytes};
    }
  }
  // Reconcile has pruned the retired devices, so the home's marker is what to compare with.
  Marker stored;
  KAISO_RETURN_IF_ERROR(ReadMarker(tiers_.system(), home.path, &stored));
  if (stored.membership != next) next.generation = ++last_generation_;
  KAISO_RETURN_IF_ERROR(Write(home, next));
  Set(next);
  for (Device* device : tiers_.devices()) {
    if (device != &home && !device->left_out()) KAISO_RETURN_IF_ERROR(device->Excuse(Write(*device, next)));
    if (!device->left_out()) written_[device->id] = next.generation;
  }
  return Status::OK();
}

Membership MarkerSet::membership() const {
  std::scoped_lock lock(mutex_);
  return membership_;
}

void MarkerSet::Set(Membership membership) {
  std::scoped_lock lock(mutex_);
  membership_ = std::move(membership);
}

Status MarkerSet::Write(const Device& device, const Membership& membership) {
  const Status written = WriteMarker(tiers_.system(), device.path, {device.id, membership});
  return written.ok() ? written : Status::IOError(About(device, MessageOf(written)));
}

Status MarkerSet::Change(const std::function<void(Membership&)>& edit) {
  std::scoped_lock lock(writing_mutex_);
  Membership next = membership();
  edit(next);
  return Commit(std::move(next));
}

Status MarkerSet::Commit(Membership next) {
  const Device& home = *tiers_.FindDevice(membership().home);
  next.generation = ++last_generation_;
  in_doubt_ = true;
  if (next.home != home.id) tiers_.home().SetInDoubt(true);
  KAISO_RETURN_IF_ERROR(Write(home, next));
  in_doubt_ = false;
  tiers_.home().SetInDoubt(false);
  written_[home.id] = next.generation;
  Set(std::move(next));
  return Status::OK();
}

Status MarkerSet::Spread() {
  std::scoped_lock lock(writing_mutex_);
  if (in_doubt_) KAISO_RETURN_IF_ERROR(Commit(membership()));
  const Membership current = membership();
  Status failure;
  for (const Device* device : tiers_.devices()) {
    if (!device->works() || written_[device->id] == current.generation) continue;
    const Status written = Write(*device, current);
    if (written.ok()) written_[device->id] = current.generation;
    if (!written.ok() && device->tier.role == TierRole::kData) failure = written;
  }
  return failure;
}

Status MarkerSet::Prepare(Device& device) {
  System& system = tiers_.system();
  const Membership current = membership();
  KAISO_RETURN_IF_ERROR(Lock(system, device));
  std::string stranger;
  KAISO_RETURN_IF_ERROR(FindStranger(system, device, &stranger));
  Marker marker;
  const Status read = ReadMarker(system, device.path, &marker);
  // An addition or a removal that was cut short leaves this node's marker.
  const bool is_spare = read.ok() && marker.membership.node == current.node && !current.members.contains(marker.device);
  // It names no file: the caller may have no right to know what is on this machine.
  if (!stranger.empty() || !(read.IsPathNotFound() || is_spare)) {
    return Status::InvalidArgument(About(device, device.path + " is not empty; use an empty folder"));
  }
  device.id = RandomId();
  return Write(device, current);
}

Status MarkerSet::Recognise(Device& device) {
  std::optional<Marker> found;
  KAISO_RETURN_IF_ERROR(LockAndReadMarker(tiers_.system(), device, &found));
  if (found && found->device == device.id) return Write(device, membership());
  device.lock = File();
  return Status::InvalidArgument(
      About(device, device.path + " is not the device that it was; mount that one, or remove it and add this one"));
}

Status MarkerSet::Reclaim(Device& device) {
  const Membership current = membership();
  std::optional<Marker> found;
  KAISO_RETURN_IF_ERROR(LockAndReadMarker(tiers_.system(), device, &found));
  if (!found) KAISO_RETURN_IF_ERROR(CheckBlank(tiers_.system(), device));
  if (found) {
    const auto member = found->membership.members.find(found->device);
    if (found->membership.node != current.node ||
        (member != found->membership.members.end() && !member->second.is_cache)) {
      return Status::InvalidArgument(About(device, device.path + " is not a cache of this node; check the mount"));
    }
  }
  return Write(device, current);
}

}  // namespace kaiso::storage
