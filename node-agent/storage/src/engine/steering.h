#pragma once

#include <rocksdb/db.h>
#include <rocksdb/listener.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "engine/engine_config.h"
#include "engine/overflow.h"
#include "engine/overwrites.h"
#include "fs/folder.h"
#include "plan/compactions.h"

namespace kaiso::storage {

// Carries out one instance's informed, deferred and staging compactions, and the switches of its overflow, on RocksDB's
// own threads. Except in a lazy overflow, RocksDB's triggers stay in force, only further out, so the tree is kept in
// shape whatever happens here. Threading: any thread.
class Steering : public rocksdb::EventListener {
 public:
  // `call_review` must have Review run soon, on another thread.
  Steering(std::shared_ptr<Folder> folder, const EngineConfig& config, std::function<void()> call_review)
      : folder_(std::move(folder)),
        config_(config),
        call_review_(std::move(call_review)),
        overflow_(*folder_, config_) {}
  ~Steering() override { Owe(0); }

  // It must be among the database's listeners. After Stop, which aborts all compactions, it touches the database no
  // more.
  void Start(rocksdb::DB& db);
  void Stop();

  // Follows the scheme, the room and the reads. Call it about twice a second.
  void Review();
  // On a sole tier, it merges the pile if nothing was written since the last call.
  void WatchForPause();
  // Runs what is due, as in a pause of the writes if `resting`, and waits for it.
  void Await(bool resting);
  // It grows with all that may give RocksDB more to do.
  uint64_t steps();
  // After a failed write, it starts nothing until this.
  void Resume() { halted_ = false; }

  void CountGets(uint64_t gets) {
    Count(probes_, gets);
    overflow_.CountReads(gets);
  }
  void CountScan() {
    constexpr uint64_t kGetsPerScan = 32;  // It reads from every table of the overflow, where a get asks a filter.
    Count(seeks_, 1);
    overflow_.CountReads(kGetsPerScan);
  }
  void CountWrites(uint64_t keys) { overwrites_.CountKeys(keys); }
  Overflow& overflow() { return overflow_; }
  // None while it is halted, so that a write meets the error and the host hears of it.
  Status Refusal() const { return halted_ ? Status::OK() : overflow_.Refusal(); }

  void OnFlushBegin(rocksdb::DB* /*db*/, const rocksdb::FlushJobInfo& /*flush*/) override;
  void OnStallConditionsChanged(const rocksdb::WriteStallInfo& stall) override;
  void OnFlushCompleted(rocksdb::DB* /*db*/, const rocksdb::FlushJobInfo& /*flush*/) override;
  void OnCompactionCompleted(rocksdb::DB* /*db*/, const rocksdb::CompactionJobInfo& /*job*/) override { Nudge(); }
  void OnExternalFileIngested(rocksdb::DB* /*db*/, const rocksdb::ExternalFileIngestionInfo& /*file*/) override {
    Nudge();
  }
  void OnBackgroundError(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status* /*error*/) override {
    halted_ = true;
  }

 private:
  // A compaction to the slow tier takes long, so merges have a lane of their own.
  struct Lane {
    Steering& steering;
    std::optional<Compaction> job;  // While it is queued or running.
  };

  void Count(std::atomic<uint64_t>& counter, uint64_t reads) {
    const uint64_t files = pile_files_.load(std::memory_order_relaxed);
    if (files > 1) counter.fetch_add(reads * (files - 1), std::memory_order_relaxed);
  }
  void Nudge();
  void Run(Lane& lane);

  // These need mutex_.
  bool Wanted(const Scheme& scheme) const;
  Tree ReadTree() const;
  double ClaimShare(uint64_t bytes);
  void SetPile(size_t files);
  void Steer();
  void Launch(Lane& lane, std::optional<Compaction> job);
  bool Idle() const { return !merging_.job && !shedding_.job; }

  // Returns what all instances owe.
  uint64_t Owe(uint64_t bytes);
  bool Cramped(rocksdb::DB& db);
  Status Reshape(const TreeShape& shape, Overflow::Mode mode, bool cramped);

  const std::shared_ptr<Folder> folder_;
  const EngineConfig config_;
  const std::function<void()> call_review_;
  Overflow overflow_;
  Overwrites overwrites_;

  std::atomic<bool> cramped_ = false;  // As RocksDB knows it.
  std::atomic<uint64_t> owed_bytes_ = 0;
  std::atomic<bool> halted_ = false;
  std::atomic<bool> hurried_ = false;
  std::atomic<bool> changed_ = true;  // The tree, since the last review.
  std::atomic<Clock::time_point> flushed_at_;
  std::atomic<uint64_t> pile_files_ = 0;  // 0 while L0 is left to RocksDB.
  std::atomic<uint64_t> probes_ = 0;
  std::atomic<uint64_t> seeks_ = 0;

  std::mutex review_mutex_;  // Taken before mutex_, and held across I/O.
  std::shared_ptr<const Scheme> reviewed_scheme_;
  uint64_t reviewed_reads_ = 0;
  rocksdb::SequenceNumber sequence_ = 0;
  std::optional<Clock::time_point> rests_at_;

  std::mutex mutex_;
  std::condition_variable idle_;
  rocksdb::DB* db_ = nullptr;  // Null unless it is started.
  Leeway leeway_;
  TreeShape shape_;
  Overflow::Mode mode_ = Overflow::Mode::kOff;  // As RocksDB knows it.
  bool shape_in_doubt_ = false;                 // RocksDB takes new options even if it then fails to write their file.
  bool resting_ = false;                        // Writes have paused.
  rocksdb::SequenceNumber watched_sequence_ = 0;
  uint64_t claimed_bytes_ = 0;
  Lane merging_{*this};
  Lane shedding_{*this};
  uint64_t steps_ = 0;  // Reshapes and finished jobs.
};

}  // namespace kaiso::storage
