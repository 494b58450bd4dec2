#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "engine/engines.h"
#include "plan/local_rule.h"
#include "tune/profiles.h"
#include "tune/workload_sampler.h"

namespace kaiso::storage {

// Keeps a scheme in force: the controller's once there is one, and the local rule's until then.
// Both are kept on disk, so that a restart moves no files. Threading: any thread.
class Tuner {
 public:
  enum class Haste : uint8_t { kWaitUntilSteady, kNow };

  struct Snapshot {
    Scheme proposed;
    Workload workload;
    std::map<DeviceIndex, double> mean_writers;
    // As in RuleInput.
    uint64_t log_bytes = 0;
    uint64_t level0_bytes = 0;
  };

  Tuner(TierSet& tiers, Engines& pool, const Profiles& profiles)
      : tiers_(tiers),
        pool_(pool),
        profiles_(profiles),

        sampler_(tiers, pool.config().unlogged) {}

  Status Load();
  // Samples the workload and runs the local rule. Call it about every second.
  Status Tick(Haste haste);
  // Durable on OK. A scheme of version 0 hands the node back to the local rule.
  Status Apply(const Scheme& scheme);
  // Keeps room for a commit log of this bound, in place of the instances' own logs.
  // False if the node has one already.
  bool AddCommitLog(uint64_t bound_bytes);
  void RemoveCommitLog();
  // Never waits for I/O.
  Snapshot snapshot() const;

 private:
  uint64_t MemtableBytes() const;
  uint64_t ReserveRoom();
  RuleInput Observe();
  Status Store(const Scheme& in_force);
  void Enforce(const Scheme& scheme);

  TierSet& tiers_;
  Engines& pool_;
  const Profiles& profiles_;

  std::mutex mutex_;  // Held across I/O.
  WorkloadSampler sampler_;
  WriterPeaks writer_peaks_;
  std::optional<Scheme> proposed_;
  uint64_t commit_log_bytes_ = 0;
  bool restored_ = false;
  int ticks_in_disagreement_ = 0;

  mutable std::mutex snapshot_mutex_;
  Snapshot snapshot_;
};

}  // namespace kaiso::storage
