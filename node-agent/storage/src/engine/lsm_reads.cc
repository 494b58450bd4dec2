#include <rocksdb/perf_level.h>

#include <algorithm>
#include <utility>

#include "engine/encoding.h"
#include "engine/entries.h"
#include "engine/lsm.h"
#include "engine/steering.h"
#include "fs/read_ahead.h"
#include "fs/read_scope.h"
#include "fs/seek_scope.h"

namespace kaiso::storage {
namespace {

constexpr size_t kMaxBatchedReads = 64;

class Lookups {
 public:
  Lookups(rocksdb::DB& db, WriterMeter& readers, RefusedReads& refused, std::span<const Key> keys, Lsm::Seeing seeing,
          const Lsm::GetVisitor& visit)
      : db_(db), readers_(readers), refused_(refused), keys_(keys), visit_(visit) {
    if (seeing == Lsm::Seeing::kDurable) options_.read_tier = rocksdb::kPersistedTier;
  }

  void Run(Lsm::Waiting waiting) {
    rocksdb::SetPerfLevel(rocksdb::PerfLevel::kDisable);
    const bool wait_at_once = waiting == Lsm::Waiting::kAllowed && keys_.size() == 1;
    if (!wait_at_once) now_ = Clock::now();
    for (size_t index = 0; index < keys_.size() && !stopped_; ++index) {
      std::optional<WantedBlock> wanted;
      if (waiting == Lsm::Waiting::kAllowed && !wait_at_once) wanted = refused_.Take(keys_[index].bytes, now_);
      if (!wanted) wanted = Try(index, wait_at_once);
      if (!wanted) continue;
      if (waiting == Lsm::Waiting::kForbidden) {
        if (keys_.size() > 1) refused_.Note(keys_[index].bytes, *wanted, now_);  // A lone key will wait at once.
        stopped_ = !visit_(index, Status::Busy(), {});
      } else {
        Defer(index, std::move(*wanted));
      }
    }
    FinishDeferred();
  }

  void AddTo(KeyspaceActivity& keyspace) const { keyspace.CountGets(from_memory_, from_devices_); }

 private:
  // Visits the key, or returns the block that it would have had to wait for.
  std::optional<WantedBlock> Try(size_t index, bool may_wait, const WantedBlock* fetched = nullptr) {
    EncodeKey(keys_[index], &key_);
    ReadScope scope(may_wait, fetched);
    rocksdb::PinnableSlice stored(&value_);
    Status status = FromRocksDb(db_.Get(options_, db_.DefaultColumnFamily(), key_, &stored));
    if (scope.wanted()) return std::move(scope.wanted());
    Value value;
    if (status.ok()) status = DecodeValue(stored.ToStringView(), &value);
    stopped_ = !visit_(index, status, value);
    if (keys_[index].space == KeySpace::kData) ++(scope.slowest_tier() ? from_devices_ : from_memory_);
    return std::nullopt;
  }

  void Defer(size_t index, WantedBlock block) {
    deferred_.push_back(index);
    blocks_.push_back(std::move(block));
    if (deferred_.size() < kMaxBatchedReads) return;
    FinishDeferred();
    now_ = Clock::now();
  }

  void FinishDeferred() {
    if (deferred_.empty() || stopped_) return;
    FetchBlocks(blocks_, readers_);
    for (size_t at = 0; at < deferred_.size() && !stopped_; ++at) Try(deferred_[at], /*may_wait=*/true, &blocks_[at]);
    deferred_.clear();
    blocks_.clear();
  }

  rocksdb::DB& db_;
  WriterMeter& readers_;
  RefusedReads& refused_;
  const std::span<const Key> keys_;
  const Lsm::GetVisitor& visit_;
  rocksdb::ReadOptions options_{rocksdb::Env::IOActivity::kGet};
  Clock::time_point now_;  // Read once for each batch.
  std::string key_;
  std::string value_;
  std::vector<size_t> deferred_;  // These two go together.
  std::vector<WantedBlock> blocks_;
  size_t from_memory_ = 0;
  size_t from_devices_ = 0;
  bool stopped_ = false;
};

using Iterator = std::unique_ptr<rocksdb::Iterator>;

Iterator Seek(rocksdb::DB& db, const StoredRange& range, bool reverse) {
  Iterator entry(db.NewIterator(range.Bounds()));
  reverse ? entry->SeekToLast() : entry->SeekToFirst();
  return entry;
}

// It waits for the slow devices once, however many sorted runs lie on them.
Iterator SeekAtOnce(rocksdb::DB& db, const StoredRange& range, bool reverse, WriterMeter& readers) {
  SeekScope scope;
  Iterator entry = Seek(db, range, reverse);
  const std::span<WantedBlock> blocks = scope.EndGathering();
  if (blocks.empty()) return entry;
  entry.reset();
  FetchBlocks(blocks, readers);
  return Seek(db, range, reverse);
}

}  // namespace

void Lsm::Find(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing) {
  Lookups(*db_, keyspace_.readers, refused_reads_, keys, seeing, visit).Run(waiting);
}

void Lsm::Get(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing, Parts /*parts*/) {
  const WriterMeter::Sample timed(keyspace_.callers);
  Lookups lookups(*db_, keyspace_.readers, refused_reads_, keys, seeing, visit);
  lookups.Run(waiting);
  lookups.AddTo(keyspace_);
  if (steering_ != nullptr) steering_->CountGets(keys.size());
}

Status Lsm::Scan(const Range& range, const ScanVisitor& visit, bool* more) {
  const WriterMeter::Sample timed(keyspace_.callers);
  rocksdb::SetPerfLevel(rocksdb::PerfLevel::kDisable);
  *more = false;
  const StoredRange stored(range);
  if (stored.start >= stored.end) return Status::OK();
  if (range.space == KeySpace::kData) keyspace_.reads.fetch_add(1, std::memory_order_relaxed);
  if (steering_ != nullptr) steering_->CountScan();

  ReadAhead ahead(scan_lengths_.Expect(range), range.reverse);
  const bool overflowing = steering_ != nullptr && steering_->overflow().mode() != Overflow::Mode::kOff;
  const Iterator entry =
      overflowing ? SeekAtOnce(*db_, stored, range.reverse, keyspace_.readers) : Seek(*db_, stored, range.reverse);
  uint64_t visited_bytes = 0;
  const auto measure = [&](std::string_view key, const Value& value) {
    const uint64_t bytes = key.size() + sizeof(StoredHeader) + value.bytes.size();
    visited_bytes += bytes;
    ahead.NoteVisited(bytes);
    return visit(key, value);
  };
  Status visited = VisitEntries(*entry, range.reverse, std::cref(measure), more);
  scan_lengths_.Learn(range, visited_bytes);
  return visited;
}

}  // namespace kaiso::storage
