#include "fs/readers.h"

#include <algorithm>
#include <format>

#include "fs/background_reads.h"
#include "fs/read_ahead.h"
#include "fs/read_purpose.h"
#include "fs/read_scope.h"
#include "fs/seek_scope.h"
#include "tier/block_cache.h"

namespace kaiso::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::Slice;

constexpr uint64_t kBytesPerHeat = 16 * kKiB;

// Whether a user waits for the read.
bool IsForeground(const IOOptions& options) {
  return (IsGet(options) || IsScan(options)) && !BackgroundReads::Active();
}

class TableReader : public rocksdb::FSRandomAccessFile {
 public:
  TableReader(TierSet& tiers, std::shared_ptr<StoredFile> table)
      : tiers_(tiers), table_(std::move(table)), size_(table_->size), scoped_(ReadScope::Current() == nullptr) {}

  Status Read(uint64_t offset, size_t size, const IOOptions& options, Slice* result, char* scratch,
              IODebugContext* /*debug*/) const override {
    const std::span<char> buffer(scratch, std::min<uint64_t>(size, SubtractOrZero(size_, offset)));
    *result = Slice(scratch, buffer.size());
    if (buffer.empty()) return Status::OK();
    if (BackgroundReads::FromHome()) return ReadCopy(table_->home(), offset, buffer, options, result);
    if (IsForeground(options)) table_->ranges.CountRead(offset);
    const bool by_blocks = table_->blocks->active() && IsForeground(options);
    if (IsRetry(options)) {
      DropAfterChecksum(offset);
    } else if (by_blocks) {
      if (std::optional<Status> served = ReadBlock(offset, buffer, options, result)) return *served;
    } else if (table_->tail->active() && !IsForeground(options) && ReadTail(offset, buffer)) {
      return Status::OK();
    }

    bool is_cached = false;
    std::shared_ptr<Copy> nearest = table_->Nearest(&is_cached);
    const TierIndex tier = nearest->device.tier_index;
    if (ServeAhead(nearest, offset, buffer, options, is_cached)) return Status::OK();
    Status status = ReadCopy(std::move(nearest), offset, buffer, options, result, is_cached);
    if (is_cached && !status.ok() && !status.IsBusy()) {
      DropCached(MessageOf(status));
      status = ReadCopy(table_->home(), offset, buffer, options, result);
    }
    if (!status.ok()) *result = Slice();
    if (status.ok() && by_blocks && !IsRetry(options)) CountBlock(offset, *result, options, tier);
    return status;
  }

  // Refusing makes RocksDB read ahead by itself, which is not needed of a mapped file, nor beside a ReadAhead.
  Status Prefetch(uint64_t /*offset*/, size_t /*size*/, const IOOptions& /*options*/,
                  IODebugContext* /*debug*/) override {
    bool is_cached = false;
    const std::shared_ptr<Copy> copy = BackgroundReads::FromHome() ? table_->home() : table_->Nearest(&is_cached);
    const ReadAhead* ahead = AheadFor(*copy);
    const bool covered = !copy->reader->mapped().empty() || (ahead != nullptr && !ahead->failed());
    return covered ? Status::OK() : Status::NotSupported();
  }

#if ROCKSDB_MAJOR >= 11
  Status GetFileSize(uint64_t* size) override {
    *size = size_;
    return Status::OK();
  }
#endif

 private:
  BlockCache& cache() const { return tiers_.tables().blocks(); }

  // Or null. Only the last level is sure to hold most of a range's entries. A batched seek fetches its own blocks.
  ReadAhead* AheadFor(const Copy& copy) const {
    const bool suits = table_->level == kLastLevel && copy.reader->mapped().empty() && SeekScope::Current() == nullptr;
    return suits ? ReadAhead::Current() : nullptr;
  }

  bool ServeAhead(const std::shared_ptr<Copy>& copy, uint64_t offset, std::span<char> buffer, const IOOptions& options,
                  bool is_cached) const {
    ReadAhead* ahead = IsScan(options) && IsForeground(options) && !IsRetry(options) ? AheadFor(*copy) : nullptr;
    if (ahead == nullptr) return false;
    if (ahead->Serve(copy, offset, buffer)) {
      // A mapped copy gains heat with every block, and would look too hot to replace.
      if (offset % kBytesPerHeat < buffer.size()) table_->recent_reads.fetch_add(1, std::memory_order_relaxed);
      return true;
    }
    const WriterMeter::Scope timed(table_->keyspace().readers);
    const uint64_t fetched = ahead->Fetch(copy, size_, offset, buffer.size());
    if (fetched == 0) return false;
    Count(copy->device, is_cached);
    copy->device.background_read_bytes.fetch_add(fetched - buffer.size(), std::memory_order_relaxed);
    if (table_->blocks->active()) table_->blocks->CountOther();
    return ahead->Serve(copy, offset, buffer);
  }

  // Empty if the block is not cached, or not sound.
  std::optional<Status> ReadBlock(uint64_t offset, std::span<char> buffer, const IOOptions& options,
                                  Slice* result) const {
    std::optional<BlockIndex::Hit> hit = table_->blocks->Find(cache().slots(), offset);
    if (!hit || hit->block.offset != offset || hit->block.size != buffer.size()) return std::nullopt;
    Device& device = hit->segment->device;
    Status status = ReadCopy(std::move(hit->segment), hit->block.position, buffer, options, result, /*is_cached=*/true);
    if (status.IsBusy()) {
      *result = Slice();
      return status;
    }
    if (!Check(*table_->blocks, hit->block, device, status, result->ToStringView())) {
      *result = Slice(buffer.data(), buffer.size());
      return std::nullopt;
    }
    device.block_reads.fetch_add(1, std::memory_order_relaxed);
    CountBlock(offset, *result, options, device.tier_index);
    return status;
  }

  // False unless all of the bytes are in the cached tail.
  bool ReadTail(uint64_t offset, std::span<char> buffer) const {
    std::string piece;
    while (!buffer.empty()) {
      const std::optional<BlockIndex::Hit> hit = table_->tail->Find(cache().slots(), offset);
      if (!hit) return false;
      piece.resize(hit->block.size);
      const Status status = hit->segment->reader->Read(hit->block.position, piece);
      if (!Check(*table_->tail, hit->block, hit->segment->device, status, piece)) return false;
      ++hit->segment->device.index_reads;
      const size_t copied = piece.copy(buffer.data(), buffer.size(), offset - hit->block.offset);
      offset += copied;
      buffer = buffer.subspan(copied);
    }
    return true;
  }

  // Drops a cached block that was not read back as it was written.
  bool Check(BlockIndex& index, const CachedBlock& block, const Device& device, const Status& read,
             std::string_view bytes) const {
    if (read.ok() && BlockChecksum(index.owner(), block.offset, bytes) == block.checksum) return true;
    index.Erase(block);
    if (!warned_.exchange(true)) {
      tiers_.events().Add(Severity::kWarning, std::format("dropped a cached block on tier \"{}\": {}", device.tier.name,
                                                          read.ok() ? "it failed a checksum" : MessageOf(read)));
    }
    return false;
  }

  // Only gets add to a block's count, so no scan can bring one in or push one out.
  void CountBlock(uint64_t offset, const Slice& bytes, const IOOptions& options, TierIndex served_by) const {
    BlockIndex& index = *table_->blocks;
    if (!IsGet(options) || bytes.size() > kMaxBlockBytes || offset + bytes.size() > UINT32_MAX) {
      index.CountOther();
      return;
    }
    const std::optional<BlockRule> rule = index.CountGet(offset, bytes.size(), served_by);
    if (!rule || index.owner() == 0) return;
    const auto size = static_cast<int64_t>(bytes.size());
    const bool within_share = rule->share_room == nullptr || rule->share_room->fetch_sub(size) >= size;
    const bool taken = within_share && rule->store->Offer(index, offset, bytes.ToStringView());
    if (!taken && rule->share_room != nullptr) *rule->share_room += size;
  }

  // A block may have been damaged before it was cached, which only RocksDB's checksum shows.
  void DropAfterChecksum(uint64_t offset) const {
    if (const auto hit = table_->blocks->Find(cache().slots(), offset)) table_->blocks->Erase(hit->block);
    if (table_->tail->Find(cache().slots(), offset)) cache().DistrustTail(*table_);
    DropCached("it failed a checksum");
  }

  Status ReadCopy(std::shared_ptr<Copy> copy, uint64_t offset, std::span<char> buffer, const IOOptions& options,
                  Slice* result, bool is_cached = false) const {
    const Reader& reader = *copy->reader;
    const std::string_view mapped = reader.mapped();
    ReadScope* scope = scoped_ ? ReadScope::Current() : nullptr;
    const std::string* fetched =
        scope == nullptr || IsRetry(options) ? nullptr : scope->Fetched(copy, offset, buffer.size());
    if (scope != nullptr && !scope->may_wait() && mapped.empty() && fetched == nullptr) {
      scope->wanted() = {std::move(copy), offset, buffer.size()};
      return Status::Busy();
    }
    if (SeekScope* seek = SeekScope::Current(); seek != nullptr && mapped.empty() && !IsRetry(options)) {
      if (seek->Want(copy, offset, buffer.size())) return Status::Busy();
      fetched = seek->Fetched(copy, offset, buffer.size());
    }

    const bool foreground = IsForeground(options);
    if (foreground) Count(copy->device, is_cached);
    if (fetched != nullptr) {
      std::ranges::copy(*fetched, buffer.begin());
    } else if (scope != nullptr && !mapped.empty() && scope->Borrow(copy)) {
      *result = mapped.substr(offset, buffer.size());
    } else if (foreground && mapped.empty()) {
      const WriterMeter::Scope timed(table_->keyspace().readers);
      return reader.Read(offset, buffer);
    } else {
      if (!foreground) copy->device.background_read_bytes.fetch_add(buffer.size(), std::memory_order_relaxed);
      return reader.Read(offset, buffer);
    }
    return Status::OK();
  }

  void Count(Device& device, bool is_cached) const {
    table_->recent_reads.fetch_add(1, std::memory_order_relaxed);
    device.reads.fetch_add(1, std::memory_order_relaxed);
    if (is_cached) device.cache_reads.fetch_add(1, std::memory_order_relaxed);
    if (ReadScope* scope = ReadScope::Current()) scope->NoteRead(device.tier_index);
    if (const int level = table_->level; level != kUnknownLevel) {
      table_->keyspace().levels[level].reads.fetch_add(1, std::memory_order_relaxed);
    }
  }

  void DropCached(const std::string& cause) const {
    const std::shared_ptr<Copy> cached = table_->cached();
    if (cached == nullptr) return;
    tiers_.tables().Evict(table_);
    tiers_.events().Add(Severity::kWarning,
                        std::format("dropped a cached copy on tier \"{}\": {}", cached->device.tier.name, cause));
  }

  TierSet& tiers_;
  const std::shared_ptr<StoredFile> table_;
  const uint64_t size_;
  // A table that is opened during a lookup keeps its index after it, so it never lends.
  const bool scoped_;
  mutable std::atomic<bool> warned_ = false;
};

class SequentialReader : public rocksdb::FSSequentialFile {
 public:
  SequentialReader(std::unique_ptr<Reader> reader, uint64_t size) : reader_(std::move(reader)), size_(size) {}

  Status Read(size_t size, const IOOptions& /*options*/, Slice* result, char* scratch,
              IODebugContext* /*debug*/) override {
    const std::span<char> buffer(scratch, std::min<uint64_t>(size, size_ - offset_));
    *result = Slice();
    if (buffer.empty()) return Status::OK();
    KAISO_RETURN_IF_ERROR(reader_->Read(offset_, buffer));
    *result = Slice(scratch, buffer.size());
    return Skip(buffer.size());
  }

  Status Skip(uint64_t size) override {
    offset_ += std::min(size, size_ - offset_);
    return Status::OK();
  }

 private:
  const std::unique_ptr<Reader> reader_;
  const uint64_t size_;
  uint64_t offset_ = 0;
};

Status Missing(const Folder& folder, const std::string& name) {
  return Status::PathNotFound(JoinPath(folder.directory(), name) + " is on none of the tiers");
}

}  // namespace

Status NewTableReader(const Folder& folder, const std::string& name,
                      std::unique_ptr<rocksdb::FSRandomAccessFile>* reader) {
  std::shared_ptr<StoredFile> table = folder.Find(name);
  if (table == nullptr) return Missing(folder, name);
  KAISO_RETURN_IF_ERROR(table->OpenHome());
  *reader = std::make_unique<TableReader>(folder.tiers(), std::move(table));
  return Status::OK();
}

Status NewSequentialReader(const Folder& folder, const std::string& name,
                           std::unique_ptr<rocksdb::FSSequentialFile>* reader) {
  const std::shared_ptr<StoredFile> file = folder.Find(name);
  if (file == nullptr) return Missing(folder, name);
  std::scoped_lock lock(file->links_mutex);
  const Device& device = file->home()->device;
  const uint64_t size = file->size;
  std::unique_ptr<Reader> opened;
  KAISO_RETURN_IF_ERROR(device.driver->Open(folder.PathOn(device, name), file->kind, size, &opened));
  *reader = std::make_unique<SequentialReader>(std::move(opened), size);
  return Status::OK();
}

}  // namespace kaiso::storage
