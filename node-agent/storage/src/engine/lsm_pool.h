#pragma once

#include <rocksdb/options.h>

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "base/events.h"
#include "base/periodic.h"
#include "engine/engines.h"
#include "plan/scheme.h"

namespace kaiso::storage {

class Lsm;

// What a node's RocksDB instances share: options, memory, threads, and the upkeep that
// RocksDB leaves to its host. Threading: any thread. Ownership: it outlives its instances.
class LsmPool final : public Engines {
 public:
  // An instance's place in the pool. Upkeep holds it shared, so the instance cannot close meanwhile.
  struct Seat {
    std::shared_mutex mutex;
    Lsm* lsm = nullptr;
  };

  LsmPool(const EngineConfig& config, Events& events);

  const EngineConfig& config() const override { return config_; }
  Events& events() const { return events_; }
  // The same for Kaiso and for the benchmarks' baselines.
  const rocksdb::Options& options() const { return options_; }

  std::shared_ptr<Seat> Join(Lsm& lsm);
  void Leave(const std::shared_ptr<Seat>& seat);
  size_t size() const override;

  // Holds a writer back, for a second at most, while the memtables are over their budget. Returns for how long.
  std::chrono::nanoseconds WaitForMemory();

  // Starts to reclaim all garbage, whatever its age. It does not block.
  void ReclaimNow();

  void FollowCompression(std::shared_ptr<const Scheme> scheme) override;
  std::array<Compression, kLevels> CompressionOf(KeyspaceId keyspace) const;

 private:
  void ForEach(const std::function<void(Lsm&)>& visit) const;
  void FlushLargestIfOverBudget();
  void Reclaim();

  const EngineConfig config_;
  Events& events_;
  const rocksdb::Options options_;

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Seat>> seats_;
  std::shared_ptr<const Scheme> scheme_ = std::make_shared<Scheme>();
  std::atomic<bool> reclaim_all_ = false;

  // Three threads, since resuming and reclaiming block for long.
  Periodic memory_keeper_;
  Periodic repairer_;
  Periodic reclaimer_;
};

}  // namespace kaiso::storage
