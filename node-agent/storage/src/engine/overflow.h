#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <mutex>
#include <optional>

#include "engine/engine_config.h"
#include "fs/folder.h"
#include "plan/compactions.h"
#include "plan/stalls.h"

namespace kaiso::storage {

// Takes an instance's writes while compaction is behind. The overflow is the newest tables of L0: those past the point
// at which RocksDB would hold writers back. They lie on whichever tier has room and bandwidth to spare, and they are
// part of the tree, so readers, checkpoints and recovery need know nothing of it.
//
// This decides; the Steering tells RocksDB. Threading: any thread, but one at a time in Review.
class Overflow {
 public:
  enum class Mode : uint8_t {
    kOff,
    kLazy,   // It is not drained, so that the burst has the devices.
    kEager,  // RocksDB merges it down.
  };

  // RocksDB's defaults.
  static constexpr uint64_t kSlowdownPendingBytes = 64 * kGiB;
  static constexpr uint64_t kStopPendingBytes = 256 * kGiB;

  Overflow(const Folder& folder, const EngineConfig& config) : folder_(folder), config_(config) {}
  Overflow(const Overflow&) = delete;
  ~Overflow() { End(); }

  // `slowdown_files` is the trigger that holds while it is off. With `hurry`, it is not lazy.
  Mode Review(rocksdb::DB& db, const Tree& tree, size_t slowdown_files, bool hurry);
  void End();
  Mode mode() const { return mode_; }
  // True if a review should not wait for its turn, now that L0 has so many files.
  bool NoteFiles(size_t level0_files);
  // True if that is news which a review should hear at once.
  bool NoteLateFlush() { return !flush_was_late_.exchange(true) && urgent_files_ != SIZE_MAX; }

  // For a flush. Empty leaves it to the scheme. `kept_bytes` of the fast tier are not to spare.
  std::optional<TierIndex> ChooseTier(uint64_t kept_bytes);
  void CountReads(uint64_t reads) {
    if (mode_.load(std::memory_order_relaxed) != Mode::kOff) reads_.fetch_add(reads, std::memory_order_relaxed);
  }
  // Holds a writer back, for a second at most, as the overflow nears full.
  void Pace(uint64_t writes, uint64_t bytes);
  // Busy while it is full.
  Status Refusal() const;

 private:
  Backlog BacklogOf(rocksdb::DB& db, const Tree& tree, size_t slowdown_files);
  uint64_t Bound(rocksdb::DB& db, const Tree& tree, const Backlog& backlog) const;
  bool BurstIsOver(Clock::time_point now);
  void SetBytes(uint64_t bytes);

  const Folder& folder_;
  const EngineConfig& config_;

  std::atomic<Mode> mode_ = Mode::kOff;
  std::atomic<double> fill_ = 0;
  std::atomic<size_t> kept_files_ = 0;
  std::atomic<size_t> urgent_files_ = SIZE_MAX;
  std::atomic<bool> flush_was_late_ = false;
  std::atomic<uint64_t> flushes_ = 0;  // These four count from the switch on.
  std::atomic<uint64_t> reads_ = 0;
  std::atomic<uint64_t> writes_ = 0;
  std::atomic<uint64_t> written_bytes_ = 0;
  std::atomic<double> full_rate_ = 0;  // Bytes a second, before writers were slowed.

  uint64_t bytes_ = 0;
  Clock::time_point switched_at_;
  struct {
    Clock::time_point at;
    uint64_t written_bytes = 0;
  } window_;

  std::mutex pace_mutex_;
  Clock::time_point next_slot_;
};

}  // namespace kaiso::storage
