#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <span>

#include "base/combiner.h"
#include "driver/batch_read.h"
#include "fs/read_scope.h"
#include "tier/activity.h"

namespace kaiso::storage {

// Fetches blocks from slow devices, in one io_uring submission with those of concurrent callers. Where they are
// few, or a device cannot take batches, each reads by itself. Threading: any thread.
class CombinedReads {
 public:
  explicit CombinedReads(Activity& activity) : activity_(activity) {}

  // A block that could not be read stays empty.
  void Fetch(std::span<WantedBlock* const> blocks);
  // For benchmarks. It starts on.
  void SetCombining(bool on) { combining_ = on; }

 private:
  using Reads = std::span<BatchedRead>;

  // Each device has its own, so that one that hangs holds up no other.
  struct Lane {
    Lane();

    Combiner<Reads> combiner;
    std::atomic<size_t> callers = 0;
  };

  void Submit(Reads reads);
  void SubmitWithOthers(Lane& lane, Reads own);
  Lane& LaneOf(const Device& device);

  Activity& activity_;
  std::atomic<bool> combining_ = true;
  std::atomic<Clock::time_point> batches_fail_until_;
  std::mutex mutex_;
  std::map<DeviceIndex, Lane> lanes_;
};

}  // namespace kaiso::storage
