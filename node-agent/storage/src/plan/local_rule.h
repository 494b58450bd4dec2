#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "plan/device_profile.h"
#include "plan/scheme.h"
#include "plan/workload.h"

namespace kaiso::storage {

struct RuleTier {
  std::string name;
  TierRole role = TierRole::kData;
  uint64_t capacity_bytes = 0;  // Of all its devices.
  uint32_t devices = 1;
  uint32_t peak_writers = 0;  // Of one device; see PeakWriters.
};

// The most writers that each level has lately had, with the log and the levels before it. A level that has left a
// crowded tier makes it look calm, so it would come back at the first lull.
class WriterPeaks {
 public:
  // Call it once a second.
  void Note(const std::vector<RuleTier>& tiers, const Workload& workload);
  double Through(int level) const { return writers_[level]; }

 private:
  std::array<double, kLevels> writers_{};
};

struct RuleInput {
  std::vector<RuleTier> tiers;  // At least one holds data.
  Workload workload;
  // What the logs and L0 reach at their fullest, which a sample of their sizes would miss.
  uint64_t log_bytes = 0;
  uint64_t level0_bytes = 0;
  // The rule's last result. It stands in close calls, so that files do not move back and forth.
  std::optional<Scheme> previous;
  WriterPeaks writer_peaks;
};

// The most writers that a device takes at full speed, or 0 if more never slow it much.
uint32_t PeakWriters(const DeviceProfile& profile);

// Chooses a scheme for one node. It does no I/O, and equal inputs give equal schemes.
Scheme ApplyLocalRule(const RuleInput& input);

}  // namespace kaiso::storage
