#pragma once

#include <string>
#include <string_view>

#include "tier/device.h"

// Each device holds a marker that names its node, itself, and the node's other data
// devices. So a missing mount is noticed from whichever devices remain.
namespace kaiso::storage {

inline constexpr std::string_view kMarkerName = "KAISO";
inline constexpr std::string_view kProbeName = "KAISO.probe";

struct Identity {
  std::string node_id;
  std::string cluster_id;
  // The ID of the device with the catalogue. Empty until the node has first been established.
  std::string catalogue_device;
};

// Locks the devices, checks that they are one node's and that none is missing, and only
// then marks the blank ones. Sets each device's ID. A cache device that fails is left out.
Status ClaimDevices(System& system, Devices& devices, Identity* identity);

// Records the identity on every device, and makes every data device required from now on.
// Durability: on OK, synced. After a crash, ClaimDevices accepts any mix of old and new markers.
Status EstablishDevices(System& system, const Devices& devices, const Identity& identity);

// Locks and marks a cache device that was left out. It must be blank, or a cache of this node.
Status ReclaimDevice(System& system, const Devices& devices, const Identity& identity, Device& device);

}  // namespace kaiso::storage
