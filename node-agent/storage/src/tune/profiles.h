#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>

#include "plan/device_profile.h"
#include "tier/tier_set.h"

namespace kaiso::storage {

// Each device's profile: supplied in the config, kept on the device, or still to be measured.
// Threading: any thread. One device is measured at a time.
class Profiles {
 public:
  explicit Profiles(TierSet& tiers) : tiers_(tiers) {}

  // Also removes what an interrupted measurement left.
  Status Load(const Device& device);
  // Removes its files from a device.
  Status Remove(const Device& device);

  std::optional<DeviceProfile> Of(const Device& device) const;
  bool IsMeasuring(const Device& device) const { return measuring_ == &device; }
  Status Measure(Device& device, const std::stop_token& stop);
  // Reports failures as events.
  void MeasureMissing(const std::stop_token& stop);

 private:
  TierSet& tiers_;
  std::mutex measuring_mutex_;
  std::atomic<const Device*> measuring_ = nullptr;
  mutable std::mutex mutex_;
  std::map<DeviceIndex, DeviceProfile> profiles_;
};

}  // namespace kaiso::storage
