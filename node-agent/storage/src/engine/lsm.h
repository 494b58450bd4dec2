#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/combiner.h"
#include "base/status.h"
#include "engine/engine.h"
#include "engine/expiry_time.h"
#include "engine/lsm_pool.h"
#include "engine/refused_reads.h"
#include "engine/scan_lengths.h"
#include "tier/activity.h"

namespace kaiso::storage {

class SpaceRecovery;
class Steering;

// The lsm engine, which is unpatched RocksDB. The vlog engine has one as its index.
class Lsm final : public Engine {
 public:
  enum class Role : uint8_t { kEngine, kIndex };

  // `options` are the pool's, with the caller's choice of where files go. The instance keeps `env` alive.
  // Without `steering`, compaction is RocksDB's alone.
  static Status Open(LsmPool& pool, KeyspaceActivity& keyspace, rocksdb::Options options,
                     std::shared_ptr<rocksdb::Env> env, const std::string& path, std::unique_ptr<Lsm>* lsm,
                     std::shared_ptr<Steering> steering = nullptr, Role role = Role::kEngine);
  ~Lsm() override;

  Status Apply(std::span<const Write> writes, int64_t time_ms) override;
  // It writes one table for each space, at the deepest level that has nothing in their way. Neither the memtable nor
  // the block cache sees them. The last level passes over a tier without room for `load_bytes`.
  Status Ingest(std::span<const Write> writes, uint64_t load_bytes) override;
  Status Refusal() const override;
  void Get(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing, Parts parts) override;
  Status Scan(const Range& range, const ScanVisitor& visit, bool* more) override;
  // It pins no memtable and no table: compaction keeps what it sees.
  std::unique_ptr<View> NewView() override;
  uint64_t Estimate(std::string_view start, std::string_view end) override;
  Status Middle(std::string_view start, std::string_view end, std::string* key) override;
  Status Flush() override;
  Status Compact() override;
  Status Compact(const Range& range) override;
  Status WaitForCompactions(Deferred deferred) override;
  std::vector<CheckpointFile> Tables() override;
  Status VerifyTable(const std::string& name) override;
  Status VisitCheckpoint(const Folder& folder, const FileVisitor& visit) override;
  rocksdb::DB& db() const override { return *db_; }

  // Apply and Get, without counting towards the keyspace's load.
  Status Store(std::span<const Write> writes, int64_t time_ms);
  void Find(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing = Seeing::kAll);
  // Values that expire by then may be dropped.
  int64_t expiry_time_ms() const { return expiry_time_.ms(); }

  // For the pool's upkeep.
  uint64_t MemtableBytes() const;  // 0 if a flush would free nothing.
  void StartFlush();
  void ResumeIfOutOfSpace();
  void FollowCompression();
  void ReviewCompactions();
  void WatchForPause();
  void Reclaim(std::chrono::milliseconds least_age);

  const KeyspaceActivity& keyspace() const { return keyspace_; }

 private:
  struct Request {
    std::span<const Write> writes;
    size_t bytes = 0;
    std::optional<Status> status;  // It stays empty if the caller who served it threw.
  };
  // Together, they keep a batch within the size of one of RocksDB's groups.
  static constexpr size_t kMostCombinedBytes = 4 * kKiB;
  static constexpr size_t kMostCombined = 256;

  Lsm(LsmPool& pool, KeyspaceActivity& keyspace, std::shared_ptr<rocksdb::Env> env, Role role);

  // As one batch.
  Status Commit(std::span<Request* const> requests);
  Status CompactRange(const rocksdb::Slice* first, const rocksdb::Slice* last);

  LsmPool& pool_;
  KeyspaceActivity& keyspace_;
  const Role role_;
  const std::shared_ptr<SpaceRecovery> recovery_;
  const std::shared_ptr<rocksdb::Env> env_;
  ExpiryTime expiry_time_;
  Combiner<Request> writers_{{.most_requests = kMostCombined}};
  ScanLengths scan_lengths_;
  RefusedReads refused_reads_;
  std::atomic<bool> memtable_has_garbage_ = true;  // A replayed log may hold some.
  std::atomic<bool> closing_ = false;
  const std::unique_ptr<rocksdb::CompactionFilter> expiry_filter_;
  std::unique_ptr<rocksdb::DB> db_;
  std::shared_ptr<Steering> steering_;  // Or null.

  std::mutex compression_mutex_;
  std::string compression_;  // As last given to RocksDB; empty for none.

  // Only the pool's repairer uses these.
  std::optional<Clock::time_point> full_since_;
  Clock::time_point next_resume_;
};

}  // namespace kaiso::storage
