#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "node/device_watch.h"
#include "node/instances.h"
#include "tier/markers.h"
#include "tune/profiles.h"

namespace kaiso::storage {

// Changes which devices a running node has, on an operator's orders and on what the probes find.
// Durability: an order is durable on OK. After a failure it is not in force, but a restart may find that it is.
// Threading: any thread. An order that has to wait long for another is Busy.
class DeviceKeeper {
 public:
  DeviceKeeper(TierSet& tiers, MarkerSet& markers, Instances& instances, Profiles& profiles,
               std::optional<DeviceWatch>& watch)
      : tiers_(tiers), markers_(markers), instances_(instances), profiles_(profiles), watch_(watch) {}

  // `name` is a device's ID or path. Each order may be given twice, but for Remove, which is then NotFound.
  // The path may be any text. It must name an empty folder.
  Status Add(const std::string& tier_name, const std::string& path, uint64_t capacity_bytes);
  Status Resize(const std::string& name, uint64_t capacity_bytes);
  // NoSpace unless the other devices have room.
  Status Drain(const std::string& name);
  // Also takes back a failed device that works again.
  Status Undrain(const std::string& name);
  // For a device that is drained, or has failed and lost its instances. Busy until then.
  Status Remove(const std::string& name);

  // Gives up devices that have failed, takes back absent ones, shuns slow ones, and moves the home. Call it often.
  Status Tend();

  // It is leaving, and has nothing left to move. Never waits for I/O.
  bool IsEmptied(const Device& device) const;

 private:
  using Lock = std::unique_lock<std::timed_mutex>;

  Status Begin(Lock* lock);
  Status BeginOn(const std::string& name, Lock* lock, Device** device);
  Status SetStanding(Device& device, Standing standing);
  Status CheckAddition(TierIndex tier, const DeviceConfig& added) const;
  Status Enrol(Device& device);
  Status CheckRemoval(const Device& device);
  Status CheckLogIsElsewhere(const Device& device, const std::string& listing_path) const;
  Status Wipe(const Device& device);

  bool HasUsableSibling(const Device& device) const;
  Status CheckRoomElsewhere(const Device& device) const;
  Status GiveUp(Device& device);
  Status Revive(Device& device);
  Status MoveHome();

  TierSet& tiers_;
  MarkerSet& markers_;
  Instances& instances_;
  Profiles& profiles_;
  std::optional<DeviceWatch>& watch_;
  std::timed_mutex mutex_;  // Held across I/O.
};

}  // namespace kaiso::storage
