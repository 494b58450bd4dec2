#include "tier/markers.h"

#include <fcntl.h>

#include <cerrno>
#include <format>
#include <map>
#include <optional>
#include <random>

#include "base/json.h"

namespace kaiso::storage {
namespace {

// The tier and the path are only for messages.
struct Sibling {
  std::string tier;
  std::string path;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sibling, tier, path)

struct Marker {
  std::string node;
  std::string cluster;
  std::string device;
  std::string catalogue;
  std::map<std::string, Sibling> siblings;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Marker, node, cluster, device, catalogue, siblings)

std::string NewId() {
  std::random_device random;
  return std::format("{:08x}{:08x}", random(), random());
}

std::string About(const Device& device, std::string_view problem) {
  return std::format("tier \"{}\": {}", device.tier.name, problem);
}

Status Lock(System& system, Device& device) {
  if (const int error = File::TryOpen(system, device.path, O_RDONLY | O_DIRECTORY, &device.lock); error != 0) {
    const char* fix = error == EACCES ? "; give this user access to the folder" : "; check the device";
    return Status::IOError(About(device, MessageOf(FromErrno(error, "open", device.path)) + fix));
  }
  const int error = system.Lock(device.lock.fd());
  if (error != EWOULDBLOCK) return FromErrno(error, "lock", device.path);
  return Status::Busy(
      About(device, device.path + " is in use by another Kaiso process; stop that one, or use other folders"));
}

Status LockAndReadMarker(System& system, Device& device, std::optional<Marker>* marker) {
  KAISO_RETURN_IF_ERROR(Lock(system, device));
  Status read = ReadJsonDocument(system, JoinPath(device.path, kMarkerName), &marker->emplace());
  if (!read.ok()) marker->reset();
  return read.IsPathNotFound() ? Status::OK() : read;
}

Status CheckBlank(System& system, const Device& device) {
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system, device.path, &names));
  for (const std::string& name : names) {
    if (name == "lost+found" || name == kProbeName || name == std::string(kMarkerName).append(kStagedSuffix)) continue;
    return Status::InvalidArgument(About(
        device, std::format("{} holds \"{}\" but no {} marker; use an empty folder", device.path, name, kMarkerName)));
  }
  return Status::OK();
}

Status WriteMarker(System& system, const Device& device, const Marker& marker) {
  const std::string path = JoinPath(device.path, kMarkerName);
  const std::string content = Dump(marker);
  // A full device must still open, so an unchanged marker is not written again.
  if (std::string old; ReadDocument(system, path, &old).ok() && old == content)
    return SyncDirectory(system, device.path);
  const Status written = WriteDocument(system, path, content);
  if (written.ok()) return written;
  return Status::IOError(About(device, MessageOf(written) + "; make the folder writable for this user, with room"));
}

// Folds one marker into what the devices say together.
Status Merge(const Device& device, const Marker& marker, Marker* all) {
  if (!all->node.empty() && all->node != marker.node) {
    return Status::InvalidArgument(About(
        device, std::format("{} belongs to node {}, and the devices before it to node {}; check the paths and mounts",
                            device.path, marker.node, all->node)));
  }
  all->node = marker.node;
  if (!marker.cluster.empty()) all->cluster = marker.cluster;
  if (!marker.catalogue.empty()) all->catalogue = marker.catalogue;
  all->siblings.insert(marker.siblings.begin(), marker.siblings.end());
  return Status::OK();
}

Status CheckSiblings(const Devices& devices, const Marker& all) {
  std::map<std::string, const Device*> present;
  for (const auto& device : devices) {
    if (const auto [other, added] = present.emplace(device->id, device.get()); !added) {
      return Status::InvalidArgument(
          About(*device, std::format("{} is a copy of {}; list only one of them", device->path, other->second->path)));
    }
  }
  for (const auto& [id, sibling] : all.siblings) {
    const auto found = present.find(id);
    if (found == present.end()) {
      return Status::Corruption(
          std::format("tier \"{}\": its device {}, last seen at {}, is missing or empty, and this node's data is not "
                      "whole without it; mount it and list it again, or empty every tier to start a new node",
                      sibling.tier, id, sibling.path));
    }
    if (const Device& device = *found->second; device.tier.role != TierRole::kData) {
      return Status::InvalidArgument(About(device, device.path + " holds data, so its role must stay \"data\""));
    }
  }
  return Status::OK();
}

Marker MarkerOf(const Device& device, const Devices& devices, const Identity& identity) {
  Marker marker{identity.node_id, identity.cluster_id, device.id, identity.catalogue_device};
  for (const auto& sibling : devices) {
    if (sibling->tier.role == TierRole::kData) marker.siblings[sibling->id] = {sibling->tier.name, sibling->path};
  }
  return marker;
}

}  // namespace

Status ClaimDevices(System& system, Devices& devices, Identity* identity) {
  Marker all;
  std::vector<Device*> blank;
  for (const auto& device : devices) {
    std::optional<Marker> marker;
    KAISO_RETURN_IF_ERROR(device->Excuse(LockAndReadMarker(system, *device, &marker)));
    if (marker) KAISO_RETURN_IF_ERROR(Merge(*device, *marker, &all));
    if (!marker && !device->left_out()) blank.push_back(device.get());
    device->id = marker ? marker->device : NewId();
  }
  KAISO_RETURN_IF_ERROR(CheckSiblings(devices, all));
  for (Device* device : blank) KAISO_RETURN_IF_ERROR(device->Excuse(CheckBlank(system, *device)));

  if (all.node.empty()) all.node = NewId();
  // No marker requires a new device until all have one, so a crash here strands nothing.
  for (Device* device : blank) {
    all.device = device->id;
    if (!device->left_out()) KAISO_RETURN_IF_ERROR(device->Excuse(WriteMarker(system, *device, all)));
  }
  *identity = {all.node, all.cluster, all.catalogue};
  return Status::OK();
}

Status EstablishDevices(System& system, const Devices& devices, const Identity& identity) {
  for (const auto& device : devices) {
    if (device->left_out()) continue;
    KAISO_RETURN_IF_ERROR(device->Excuse(WriteMarker(system, *device, MarkerOf(*device, devices, identity))));
  }
  return Status::OK();
}

Status ReclaimDevice(System& system, const Devices& devices, const Identity& identity, Device& device) {
  std::optional<Marker> found;
  KAISO_RETURN_IF_ERROR(LockAndReadMarker(system, device, &found));
  if (!found) KAISO_RETURN_IF_ERROR(CheckBlank(system, device));
  if (found && (found->node != identity.node_id || found->siblings.contains(found->device))) {
    return Status::InvalidArgument(About(device, device.path + " is not a cache of this node; check the mount"));
  }
  return WriteMarker(system, device, MarkerOf(device, devices, identity));
}

}  // namespace kaiso::storage
