#pragma once

#include "base/units.h"
#include "plan/device_profile.h"

namespace kaiso::storage {

// What a node itself asked of a device, each second.
struct Traffic {
  double reads = 0;
  double syncs = 0;
  double read_bytes = 0;  // In the background.
  double written_bytes = 0;
};

// One durable write of a page, and its reading back.
struct ProbeTime {
  Seconds took{0};       // Without the time spent waiting for a processor.
  Seconds elsewhere{0};  // What the same takes on the machine's other devices just now.
  Traffic traffic;       // Since the probe before it.
};

// Tells from a device's probes whether it is far slower than its profile. It does no I/O.
class Slowness {
 public:
  static constexpr int kProbesUntilSlow = 15;
  static constexpr int kProbesUntilWell = 60;

  // Returns whether the device is slow now.
  bool Observe(const ProbeTime& probe, const DeviceProfile& profile);

 private:
  bool slow_ = false;
  int evidence_ = 0;  // For the other verdict.
  int probes_until_well_ = kProbesUntilWell / 2;
};

}  // namespace kaiso::storage
