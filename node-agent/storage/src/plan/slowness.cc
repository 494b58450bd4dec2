#include "plan/slowness.h"

#include <algorithm>

namespace kaiso::storage {
namespace {

constexpr double kTimesTheProfile = 10;
// A probe goes through the file system, where a profile of pmem does not.
constexpr Seconds kLeastSlowTime{0.025};
// A machine that stalls makes all of its devices look slow.
constexpr double kTimesElsewhere = 4;
// A device that does this share of what its profile allows is busy. A slow one cannot.
constexpr double kBusyShare = 0.25;
constexpr int kMostProbesUntilWell = 3600;

double Best(const std::vector<ProfilePoint>& curve) {
  return std::ranges::max(curve, {}, &ProfilePoint::ops_per_second).ops_per_second;
}

double ShareInUse(const Traffic& traffic, const DeviceProfile& profile) {
  const double reads = Best(profile.reads);
  const double writes = Best(profile.writes);
  const auto stream = [](double known, double calls) { return known > 0 ? known : calls * kPageBytes; };
  return traffic.reads / reads + traffic.syncs / writes +
         traffic.read_bytes / stream(profile.stream_read_bytes_per_second, reads) +
         traffic.written_bytes / stream(profile.stream_write_bytes_per_second, writes);
}

}  // namespace

bool Slowness::Observe(const ProbeTime& probe, const DeviceProfile& profile) {
  if (profile.reads.empty() || profile.writes.empty()) return slow_;
  const Seconds usual(1 / profile.reads.front().ops_per_second + 1 / profile.writes.front().ops_per_second);
  const bool late = probe.took > std::max(usual * kTimesTheProfile, kLeastSlowTime);
  const bool excused =
      probe.took < probe.elsewhere * kTimesElsewhere || ShareInUse(probe.traffic, profile) >= kBusyShare;
  if (late && excused) return slow_;

  constexpr int kSetback = 3;
  evidence_ = late != slow_ ? evidence_ + 1 : std::max(evidence_ - kSetback, 0);
  if (evidence_ < (slow_ ? probes_until_well_ : kProbesUntilSlow)) return slow_;
  evidence_ = 0;
  slow_ = !slow_;
  // An emptied device may look well only because it is idle, so each relapse doubles the wait.
  if (slow_) probes_until_well_ = std::min(2 * probes_until_well_, kMostProbesUntilWell);
  return slow_;
}

}  // namespace kaiso::storage
