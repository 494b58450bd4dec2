#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/periodic.h"
#include "tier/tier_set.h"

namespace kaiso::storage {

// Probes each device every second, from a thread of its own, and keeps Device::problem current.
// Threading: any thread. Only the destructor waits for I/O.
class DeviceWatch {
 public:
  // `rejoin` readies a cache device that was left out, on its probe's thread. `rejoined` runs once it is back.
  DeviceWatch(TierSet& tiers, std::function<Status(Device&)> rejoin, std::function<void()> rejoined);
  ~DeviceWatch();

  // As of the last probe that worked.
  Volume VolumeOf(const Device& device) const;

 private:
  class Probe;

  TierSet& tiers_;
  const std::function<Status(Device&)> rejoin_;
  const std::function<void()> rejoined_;
  std::vector<std::unique_ptr<Probe>> probes_;  // By device.
  std::optional<Periodic> timekeeper_;
};

}  // namespace kaiso::storage
