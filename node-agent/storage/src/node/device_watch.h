#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/periodic.h"
#include "tier/tier_set.h"
#include "tune/profiles.h"

namespace kaiso::storage {

// Probes each device from a thread of its own, and keeps its `problem`, `failed_probes` and `slow` current.
// Threading: any thread. Only Forget and the destructor wait for I/O.
class DeviceWatch {
 public:
  // `rejoin` readies a cache device that was left out, on its probe's thread. `rejoined` runs once it is back.
  DeviceWatch(TierSet& tiers, const Profiles& profiles, Clock::duration interval, std::function<Status(Device&)> rejoin,
              std::function<void()> rejoined);
  ~DeviceWatch();

  // For a device that comes or goes later.
  void Watch(Device& device);
  void Forget(const Device& device);

  // As of the last probe that worked.
  Volume VolumeOf(const Device& device) const;

 private:
  class Probe;

  struct Finding {
    Volume volume;
    Seconds took{0};
  };

  Seconds NoteAndCompare(const Device& device, const Finding& finding);

  TierSet& tiers_;
  const Profiles& profiles_;
  const Clock::duration interval_;
  const std::function<Status(Device&)> rejoin_;
  const std::function<void()> rejoined_;

  mutable std::mutex findings_mutex_;
  std::map<const Device*, Finding> findings_;
  std::mutex probes_mutex_;
  std::map<const Device*, std::unique_ptr<Probe>> probes_;
  std::optional<Periodic> timekeeper_;
};

}  // namespace kaiso::storage
