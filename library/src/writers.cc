#include "writers.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace kaiso::storage::library {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;

thread_local std::optional<int> told_level;

class TableWriter : public rocksdb::FSWritableFile {
 public:
  TableWriter(TieredDatabase& database, std::string name) : database_(database), name_(std::move(name)) {
    database_.SetWriting(name_, true);
  }

  ~TableWriter() override {
    placed_.reset();
    Release();
  }

  using FSWritableFile::Append;
  Status Append(const rocksdb::Slice& data, const IOOptions& options, IODebugContext* debug) override {
    KAISO_RETURN_IF_ERROR(Place());
    return placed_->Append(data, options, debug);
  }

  Status Sync(const IOOptions& options, IODebugContext* debug) override {
    KAISO_RETURN_IF_ERROR(Place());
    return placed_->Sync(options, debug);
  }

  Status Close(const IOOptions& options, IODebugContext* debug) override {
    KAISO_RETURN_IF_ERROR(Place());
    Status closed = placed_->Close(options, debug);
    Release();
    return closed;
  }

  Status Flush(const IOOptions& /*options*/, IODebugContext* /*debug*/) override { return Status::OK(); }

  uint64_t GetFileSize(const IOOptions& options, IODebugContext* debug) override {
    return placed_ == nullptr ? 0 : placed_->GetFileSize(options, debug);
  }

 private:
  void Release() {
    if (!std::exchange(released_, true)) database_.SetWriting(name_, false);
  }

  Status Place() {
    return placed_ != nullptr ? Status::OK() : database_.Create(name_, level_.value_or(GuessLevel()), &placed_);
  }

  // The lifetime counts levels from the base level, up to two. The MANIFEST soon corrects a wrong guess.
  int GuessLevel() {
    using rocksdb::Env;
    const TieredDatabase::Levels levels = database_.levels();
    const bool is_flush = GetIOPriority() == Env::IO_HIGH || GetIOPriority() == Env::IO_USER;
    switch (GetWriteLifeTimeHint()) {
      case Env::WLTH_MEDIUM:
        return is_flush ? 0 : levels.base;
      case Env::WLTH_LONG:
        return levels.base + 1;
      case Env::WLTH_EXTREME:
        return std::max(levels.base + 2, levels.deepest);
      default:
        return is_flush ? 0 : kLastLevel;
    }
  }

  TieredDatabase& database_;
  const std::string name_;
  const std::optional<int> level_ = told_level;
  std::unique_ptr<rocksdb::FSWritableFile> placed_;
  bool released_ = false;
};

class LogWriter : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  LogWriter(std::unique_ptr<rocksdb::FSWritableFile> placed, std::shared_ptr<StoredFile> file)
      : FSWritableFileOwnerWrapper(std::move(placed)), file_(std::move(file)) {}

  // An unsynced write must outlive its process, and recovery cuts a mapped log back to its last sync.
  Status Flush(const IOOptions& options, IODebugContext* debug) override {
    return file_->home()->device.tier.driver == DriverKind::kPmem ? Sync(options, debug) : Status::OK();
  }

  Status Sync(const IOOptions& options, IODebugContext* debug) override {
    const uint64_t size = file_->size;
    if (synced_bytes_ == size) return Status::OK();
    KAISO_RETURN_IF_ERROR(target()->Sync(options, debug));
    synced_bytes_ = size;
    return Status::OK();
  }

 private:
  const std::shared_ptr<StoredFile> file_;
  std::atomic<uint64_t> synced_bytes_ = 0;
};

}  // namespace

void TellLevel(std::optional<int> level) { told_level = level; }

Status NewTieredWriter(TieredDatabase& database, const std::string& name,
                       std::unique_ptr<rocksdb::FSWritableFile>* writer) {
  if (KindOf(name) == FileKind::kTable) {
    *writer = std::make_unique<TableWriter>(database, name);
    return Status::OK();
  }
  std::unique_ptr<rocksdb::FSWritableFile> placed;
  KAISO_RETURN_IF_ERROR(database.Create(name, 0, &placed));
  *writer = std::make_unique<LogWriter>(std::move(placed), database.files().Find(name));
  return Status::OK();
}

}  // namespace kaiso::storage::library
