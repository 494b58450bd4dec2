#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "base/rate.h"
#include "plan/workload.h"
#include "tier/tier_set.h"

namespace kaiso::storage {

// Turns the node's running totals into rates. Threading: one thread at a time.
class WorkloadSampler {
 public:
  // `unlogged` says that the log's writers are not inside an engine.
  WorkloadSampler(TierSet& tiers, bool unlogged);

  void Sample();

  const Workload& Recent() const { return recent_workload_; }
  // The last seconds in which there was any load, so that a pause does not look like a new workload.
  // It has only what the local rule needs.
  Workload WhenBusy() const;
  bool has_been_busy() const { return has_been_busy_; }
  std::map<DeviceIndex, double> MeanWriters() const;

 private:
  using Keyspaces = std::span<KeyspaceActivity* const>;

  // The rates of some keyspaces together.
  struct Window {
    struct Level {
      Rate writers;
      Rate written_bytes;
      Rate reads;
    };

    void Sample(Keyspaces keyspaces, Seconds elapsed, bool counted);
    template <typename Load>
    void Fill(Load* load) const;

    Rate reads;
    Rate writes;
    std::array<Level, kLevels> levels;
  };

  void SampleTables(Keyspaces keyspaces, Workload* workload) const;
  void SampleKeyspaces(Seconds elapsed, Workload* workload);

  TierSet& tiers_;
  const bool unlogged_;
  Clock::time_point sampled_at_ = Clock::now();
  double operations_ = 0;
  bool has_been_busy_ = false;
  Window recent_;
  Window busy_;
  std::map<KeyspaceId, Window> by_keyspace_;  // Of those that are reported.
  Rate log_writers_;
  Rate busy_log_writers_;
  Rate log_bytes_;
  Rate log_appends_;
  Rate readers_;
  Rate callers_;
  Rate processor_;
  std::map<DeviceIndex, Rate> device_writers_;
  Workload recent_workload_;
};

}  // namespace kaiso::storage
