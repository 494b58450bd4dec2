#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "base/periodic.h"
#include "base/roster.h"
#include "engine/lsm_pool.h"
#include "tier/tier_set.h"
#include "vlog/combined_reads.h"
#include "vlog/value_cache.h"

namespace kaiso::storage {

class Vlog;

// What a node's vlog instances share: the room for buffers and indexes, the cache, the read batches, and the threads
// that collect. Threading: any thread. Ownership: it outlives its instances.
class ValuePool {
 public:
  // Buffers are emptied from the high mark down to the low one. Past the last, writers wait.
  enum class Mark : uint8_t { kLow, kHigh, kStop };

  ValuePool(TierSet& tiers, LsmPool& indexes);

  // Until then, only Engine::WaitForCompactions and the like collect. Call it before any instance is opened.
  void StartCollecting();
  bool collecting() const { return collectors_[0].has_value(); }
  void Wake();
  // Has deleted and expired values removed soon, whatever their age. It does not block.
  void ReclaimNow() { urged_until_ = Clock::now() + std::chrono::seconds(10); }
  bool urged() const { return Clock::now() < urged_until_.load(); }

  LsmPool& indexes() const { return indexes_; }
  const EngineConfig& config() const { return indexes_.config(); }
  auto& totals() const { return tiers_.activity().values; }
  Roster<Vlog>& members() { return members_; }
  ValueCache& cache() { return cache_; }
  CombinedReads& reads() { return reads_; }

  // Whether an instance with so many bytes in buffers is past a mark: its own, or its part of the node's.
  bool IsOver(Mark mark, uint64_t buffer_bytes) const;
  uint64_t ChunkBytes() const;
  // At which a buffer is closed.
  uint64_t BufferBytes() const;
  // NoSpace while the indexes on a device take more than their part of it.
  Status CheckIndexRoom(const Device& device) const;

  // Measures the room again. The collectors' threads do so by themselves.
  void Review();

 private:
  TierSet& tiers_;
  LsmPool& indexes_;
  ValueCache cache_;
  CombinedReads reads_;
  Roster<Vlog> members_;
  std::atomic<Clock::time_point> urged_until_;
  std::atomic<uint64_t> fast_bytes_ = 0;  // The capacity of the fastest data tier.
  std::atomic<uint64_t> buffering_ = 0;   // The instances that have buffers.

  mutable std::mutex mutex_;
  std::map<const Device*, uint64_t> index_bytes_;

  std::optional<Periodic> reviewer_;
  std::array<std::optional<Periodic>, 2> collectors_;
};

}  // namespace kaiso::storage
