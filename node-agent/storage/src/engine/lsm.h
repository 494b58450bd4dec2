#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "engine/expiry_time.h"
#include "engine/lsm_pool.h"
#include "engine/records.h"
#include "tier/activity.h"

namespace kaiso::storage {

class Steering;

// One instance of the lsm engine: unpatched RocksDB. Threading: any thread.
class Lsm {
 public:
  enum class Waiting : uint8_t { kAllowed, kForbidden };
  enum class Seeing : uint8_t { kAll, kDurable };
  enum class Deferred : uint8_t { kWorkOff, kLeave };

  // Gets a key's position and result: OK, NotFound, Busy if it would have had to wait, or an
  // error. The value, and the lookup's ReadScope, are valid during the call. Returning false skips the remaining keys.
  using GetVisitor = std::function<bool(size_t index, const Status& status, const Value& value)>;
  // Returning false ends the scan after this entry.
  using ScanVisitor = std::function<bool(std::string_view key, const Value& value)>;

  // `options` are the pool's, with the caller's choice of where files go. The instance keeps `env` alive.
  // Without `steering`, compaction is RocksDB's alone.
  static Status Open(LsmPool& pool, KeyspaceActivity& keyspace, rocksdb::Options options,
                     std::shared_ptr<rocksdb::Env> env, const std::string& path, std::unique_ptr<Lsm>* lsm,
                     std::shared_ptr<Steering> steering = nullptr);
  ~Lsm();

  // Durability: atomic, and synced on OK. In an unlogged pool it is durable only once flushed, and
  // a crash or closing leaves a prefix of the calls. Once it is durable, compaction may drop
  // values that expire by `time_ms`.
  // After NoSpace, writes work again by themselves once there is room;
  // after any other I/O error, only once the instance has been reopened.
  Status Apply(std::span<const Write> writes, int64_t time_ms);

  // Visits each key once, in any order. Blocks on slow devices are fetched together.
  void Get(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing = Seeing::kAll);

  // Reads from one snapshot. `more` says whether the visitor stopped before the end.
  Status Scan(const Range& range, const ScanVisitor& visit, bool* more);

  // These two are of data keys in [start, end), where an empty `end` means no end.
  // The bytes in tables and memtables, garbage included. It does no I/O.
  uint64_t Estimate(std::string_view start, std::string_view end);
  // A key near the middle by bytes, and never the first of several. NotFound if there is none. It may flush.
  Status Middle(std::string_view start, std::string_view end, std::string* key);

  // It waits for compactions only behind an Apply that is waiting for them.
  Status Flush();
  Status Compact();
  Status Compact(const Range& range);
  Status WaitForCompactions(Deferred deferred = Deferred::kWorkOff);

  // For the pool's upkeep.
  uint64_t MemtableBytes() const;  // 0 if a flush would free nothing.
  void StartFlush();
  void ResumeIfOutOfSpace();
  void FollowCompression();
  void ReviewCompactions();
  void Reclaim(std::chrono::milliseconds least_age);

  const KeyspaceActivity& keyspace() const { return keyspace_; }
  rocksdb::DB& db() const { return *db_; }

 private:
  Lsm(LsmPool& pool, KeyspaceActivity& keyspace, std::shared_ptr<rocksdb::Env> env);

  Status CompactRange(const rocksdb::Slice* first, const rocksdb::Slice* last);

  LsmPool& pool_;
  KeyspaceActivity& keyspace_;
  const std::shared_ptr<rocksdb::Env> env_;
  ExpiryTime expiry_time_;
  std::atomic<bool> out_of_space_ = false;
  std::atomic<bool> memtable_has_garbage_ = true;  // A replayed log may hold some.
  std::atomic<bool> closing_ = false;
  const std::unique_ptr<rocksdb::CompactionFilter> expiry_filter_;
  std::unique_ptr<rocksdb::DB> db_;
  std::shared_ptr<Steering> steering_;  // Or null.
  std::shared_ptr<LsmPool::Seat> seat_;

  std::mutex compression_mutex_;
  std::string compression_;  // As last given to RocksDB; empty for none.

  // Only the pool's repairer uses these.
  std::optional<Clock::time_point> full_since_;
  Clock::time_point next_resume_;
};

}  // namespace kaiso::storage
