#include <rocksdb/perf_level.h>

#include <algorithm>
#include <utility>

#include "driver/batch_read.h"
#include "engine/encoding.h"
#include "engine/lsm.h"
#include "engine/steering.h"
#include "fs/read_scope.h"

namespace kaiso::storage {
namespace {

// Together these bound the memory of a batch. A larger block is read when its turn comes.
constexpr size_t kMaxBatchedReads = 64;
constexpr size_t kMaxBatchedBlockBytes = 64 * kKiB;

class Lookups {
 public:
  Lookups(rocksdb::DB& db, WriterMeter& readers, std::span<const Key> keys, Lsm::Seeing seeing,
          const Lsm::GetVisitor& visit)
      : db_(db), readers_(readers), keys_(keys), visit_(visit) {
    if (seeing == Lsm::Seeing::kDurable) options_.read_tier = rocksdb::kPersistedTier;
  }

  void Run(Lsm::Waiting waiting) {
    rocksdb::SetPerfLevel(rocksdb::PerfLevel::kDisable);
    const bool wait_at_once = waiting == Lsm::Waiting::kAllowed && keys_.size() == 1;
    for (size_t index = 0; index < keys_.size() && !stopped_; ++index) {
      std::optional<WantedBlock> wanted = Try(index, wait_at_once);
      if (!wanted) continue;
      if (waiting == Lsm::Waiting::kForbidden) {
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
    deferred_.emplace_back(index, std::move(block));
    if (deferred_.size() == kMaxBatchedReads) FinishDeferred();
  }

  void FinishDeferred() {
    if (deferred_.empty() || stopped_) return;
    std::vector<BatchedRead> reads;
    std::vector<WantedBlock*> blocks;
    for (auto& [index, block] : deferred_) {
      if (block.size > kMaxBatchedBlockBytes) continue;
      block.bytes.resize(block.size);
      reads.push_back({block.copy->reader.get(), block.offset, block.bytes});
      blocks.push_back(&block);
    }
    {
      const auto at_once =
          std::ranges::count_if(reads, [](const auto& read) { return read.reader->descriptor().has_value(); });
      const WriterMeter::Scope timed(readers_, std::max<int64_t>(at_once, 1));
      ReadBatch(reads);
    }
    for (size_t i = 0; i < reads.size(); ++i) {
      if (!reads[i].status.ok()) blocks[i]->bytes.clear();  // The lookup meets the error by itself.
    }
    for (const auto& [index, block] : deferred_) {
      if (!stopped_) Try(index, /*may_wait=*/true, &block);
    }
    deferred_.clear();
  }

  rocksdb::DB& db_;
  WriterMeter& readers_;
  const std::span<const Key> keys_;
  const Lsm::GetVisitor& visit_;
  rocksdb::ReadOptions options_{rocksdb::Env::IOActivity::kGet};
  std::string key_;
  std::string value_;
  std::vector<std::pair<size_t, WantedBlock>> deferred_;
  size_t from_memory_ = 0;
  size_t from_devices_ = 0;
  bool stopped_ = false;
};

}  // namespace

void Lsm::Find(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing) {
  Lookups(*db_, keyspace_.readers, keys, seeing, visit).Run(waiting);
}

void Lsm::Get(std::span<const Key> keys, Waiting waiting, const GetVisitor& visit, Seeing seeing, Parts /*parts*/) {
  const WriterMeter::Sample timed(keyspace_.callers);
  Lookups lookups(*db_, keyspace_.readers, keys, seeing, visit);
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

  const std::unique_ptr<rocksdb::Iterator> entry(db_->NewIterator(stored.Bounds()));
  bool wanted = true;
  for (range.reverse ? entry->SeekToLast() : entry->SeekToFirst(); entry->Valid() && wanted;
       range.reverse ? entry->Prev() : entry->Next()) {
    Value value;
    KAISO_RETURN_IF_ERROR(DecodeValue(entry->value().ToStringView(), &value));
    wanted = visit(entry->key().ToStringView().substr(1), value);
  }
  *more = entry->Valid();
  return FromRocksDb(entry->status());
}

}  // namespace kaiso::storage
