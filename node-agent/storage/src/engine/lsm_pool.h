#pragma once

#include <rocksdb/options.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

#include "base/events.h"
#include "base/periodic.h"
#include "base/roster.h"
#include "engine/engines.h"
#include "plan/scheme.h"

namespace kaiso::storage {

class Lsm;

// What a node's RocksDB instances share: options, memory, threads, and the upkeep that
// RocksDB leaves to its host. Threading: any thread. Ownership: it outlives its instances.
class LsmPool final : public Engines {
 public:
  LsmPool(const EngineConfig& config, Events& events);

  const EngineConfig& config() const override { return config_; }
  Events& events() const { return events_; }
  // The same for Kaiso and for the benchmarks' baselines.
  const rocksdb::Options& options() const { return options_; }

  // The instances that it looks after.
  Roster<Lsm>& members() { return members_; }
  size_t size() const override { return members_.size(); }

  // Holds a writer back, for a second at most, while the memtables are over their budget. Returns for how long.
  std::chrono::nanoseconds WaitForMemory();

  // Has the instances' compactions reviewed soon. It does not block.
  void CallReview() { reviewer_.Wake(); }
  // Starts to reclaim all garbage, whatever its age. It does not block.
  void ReclaimNow();

  void FollowCompression(std::shared_ptr<const Scheme> scheme) override;
  std::array<Compression, kLevels> CompressionOf(KeyspaceId keyspace) const;

 private:
  void FlushLargestIfOverBudget();
  void Reclaim();

  const EngineConfig config_;
  Events& events_;
  const rocksdb::Options options_;

  Roster<Lsm> members_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Scheme> scheme_ = std::make_shared<Scheme>();
  std::atomic<bool> reclaim_all_ = false;

  // Each has a thread, since resuming and reclaiming block for long.
  Periodic reviewer_;
  Periodic pause_watcher_;
  Periodic memory_keeper_;
  Periodic repairer_;
  Periodic reclaimer_;
};

}  // namespace kaiso::storage
