#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/events.h"
#include "tier/activity.h"
#include "tier/device.h"
#include "tier/home.h"
#include "tier/tables.h"

namespace kaiso::storage {

// A node's devices, and the scheme and the limits that all of its instances share.
// Threading: any thread. Ownership: it outlives every file and view made from it.
class TierSet {
 public:
  // What logs and flushes need free in order to stay on their tiers.
  struct Reserves {
    uint64_t log_bytes = 0;
    uint64_t flush_bytes = 0;
  };

  // Checks the config and sets up the drivers. It writes nothing.
  static Status Create(System& system, std::vector<TierConfig> tiers, std::unique_ptr<TierSet>* tier_set);

  System& system() const { return system_; }
  // With the devices that they had at the start.
  const std::vector<TierConfig>& tiers() const { return tiers_; }
  Home& home() { return home_; }
  Tables& tables() { return tables_; }
  Activity& activity() { return activity_; }
  Events& events() { return events_; }

  TierIndex FirstDataTier() const;
  TierIndex LastDataTier() const;
  // These three leave removed devices out.
  Devices devices() const;
  Devices DevicesOf(TierIndex tier) const;
  Device* FindDevice(const std::string& id) const;
  // A device keeps its index, and lives as long as the set, also once it is removed.
  size_t DeviceCount() const;
  Device& DeviceAt(DeviceIndex index) const;
  // Sets up its driver. It writes nothing.
  Status AddDevice(TierIndex tier, const DeviceConfig& config, Device** device);
  // Cached copies give way.
  void Resize(Device& device, uint64_t capacity_bytes);

  std::shared_ptr<const Scheme> scheme() const;
  void SetScheme(Scheme scheme);
  void SetReserves(Reserves reserves);

  // Grows a copy's charge, evicting cached copies to make room for data. NoSpace when full.
  Status Reserve(Copy& copy, uint64_t total_bytes);

 private:
  TierSet(System& system, std::vector<TierConfig> tiers)
      : system_(system), tiers_(std::move(tiers)), home_(system), tables_(system, events_) {}

  void ApplyLimits();

  System& system_;
  const std::vector<TierConfig> tiers_;
  mutable std::mutex devices_mutex_;  // Taken after mutex_.
  std::deque<std::unique_ptr<Device>> devices_;
  Home home_;
  Activity activity_;
  Events events_;
  Tables tables_;

  mutable std::mutex mutex_;
  std::shared_ptr<const Scheme> scheme_;
  Reserves reserves_;
};

}  // namespace kaiso::storage
