#include "fs/readers.h"

#include <algorithm>
#include <format>

#include "fs/background_reads.h"
#include "fs/read_scope.h"

namespace kaiso::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::Slice;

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
    if (options.verify_and_reconstruct_read) DropCached("it failed a checksum");

    bool is_cached = false;
    std::shared_ptr<Copy> nearest = table_->Nearest(&is_cached);
    Status status = ReadCopy(std::move(nearest), offset, buffer, options, result, is_cached);
    if (is_cached && !status.ok() && !status.IsBusy()) {
      DropCached(MessageOf(status));
      status = ReadCopy(table_->home(), offset, buffer, options, result);
    }
    if (!status.ok()) *result = Slice();
    return status;
  }

  // Refusing makes RocksDB read ahead by itself, which a mapped file does not need.
  Status Prefetch(uint64_t /*offset*/, size_t /*size*/, const IOOptions& /*options*/,
                  IODebugContext* /*debug*/) override {
    bool is_cached = false;
    const std::shared_ptr<Copy> copy = BackgroundReads::FromHome() ? table_->home() : table_->Nearest(&is_cached);
    return copy->reader->mapped().empty() ? Status::NotSupported() : Status::OK();
  }

  Status GetFileSize(uint64_t* size) override {
    *size = size_;
    return Status::OK();
  }

 private:
  Status ReadCopy(std::shared_ptr<Copy> copy, uint64_t offset, std::span<char> buffer, const IOOptions& options,
                  Slice* result, bool is_cached = false) const {
    const Reader& reader = *copy->reader;
    const std::string_view mapped = reader.mapped();
    ReadScope* scope = scoped_ ? ReadScope::Current() : nullptr;
    const std::string* fetched =
        scope == nullptr || options.verify_and_reconstruct_read ? nullptr : scope->Fetched(copy, offset, buffer.size());
    if (scope != nullptr && !scope->may_wait() && mapped.empty() && fetched == nullptr) {
      scope->wanted() = {std::move(copy), offset, buffer.size()};
      return Status::Busy();
    }

    const bool foreground = Count(copy->device, options.io_activity, is_cached);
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

  // Returns whether a user waits for the read.
  bool Count(Device& device, rocksdb::Env::IOActivity activity, bool is_cached) const {
    using enum rocksdb::Env::IOActivity;
    if (activity != kGet && activity != kMultiGet && activity != kDBIterator) return false;
    if (BackgroundReads::Active()) return false;
    table_->recent_reads.fetch_add(1, std::memory_order_relaxed);
    device.reads.fetch_add(1, std::memory_order_relaxed);
    if (is_cached) device.cache_reads.fetch_add(1, std::memory_order_relaxed);
    if (ReadScope* scope = ReadScope::Current()) scope->NoteRead(device.tier_index);
    if (const int level = table_->level; level != kUnknownLevel) {
      table_->keyspace().levels[level].reads.fetch_add(1, std::memory_order_relaxed);
    }
    return true;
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
