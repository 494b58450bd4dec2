#include "tiered_env.h"

#include <algorithm>
#include <cstdarg>
#include <mutex>
#include <string_view>

#include "file_system.h"
#include "kaiso/leveldb.h"
#include "writers.h"

namespace kaiso::storage::library {
namespace {

// What LevelDB is doing on this thread. It flushes in the middle of a compaction.
thread_local struct {
  bool background = false;
  bool flushing = false;
  int compaction_level = 0;
} work;

leveldb::Status ToLevelDb(const Status& status) {
  if (status.ok()) return leveldb::Status::OK();
  const std::string cause = MessageOf(status);
  if (status.IsNotFound() || status.IsPathNotFound()) return leveldb::Status::NotFound(cause);
  if (status.IsCorruption()) return leveldb::Status::Corruption(cause);
  if (status.IsNotSupported()) return leveldb::Status::NotSupported(cause);
  return status.IsInvalidArgument() ? leveldb::Status::InvalidArgument(cause) : leveldb::Status::IOError(cause);
}

// LevelDB reports each flush and compaction on the thread that then writes the files.
class LevelLogger : public leveldb::Logger {
 public:
  explicit LevelLogger(Logger* target) : target_(target) {}
  explicit LevelLogger(std::unique_ptr<Logger> target) : owned_(std::move(target)), target_(owned_.get()) {}

  void Logv(const char* format, std::va_list arguments) override {
    const std::string_view message = format;
    if (message.starts_with("Level-0 table #")) work.flushing = message.ends_with("started");
    if (message == "Compacting %d@%d + %d@%d files") {
      std::va_list numbers;
      va_copy(numbers, arguments);
      for (int i = 0; i < 4; ++i) work.compaction_level = va_arg(numbers, int);
      va_end(numbers);
    }
    target_->Logv(format, arguments);
  }

 private:
  const std::unique_ptr<Logger> owned_;
  Logger* const target_;
};

class InOrderReader : public leveldb::SequentialFile {
 public:
  explicit InOrderReader(std::unique_ptr<rocksdb::FSSequentialFile> file) : file_(std::move(file)) {}

  leveldb::Status Read(size_t size, leveldb::Slice* result, char* scratch) override {
    rocksdb::Slice read;
    const Status status = file_->Read(size, {}, &read, scratch, nullptr);
    *result = {read.data(), read.size()};
    return ToLevelDb(status);
  }

  leveldb::Status Skip(uint64_t size) override { return ToLevelDb(file_->Skip(size)); }

 private:
  const std::unique_ptr<rocksdb::FSSequentialFile> file_;
};

class BlockReader : public leveldb::RandomAccessFile {
 public:
  explicit BlockReader(std::unique_ptr<rocksdb::FSRandomAccessFile> file) : file_(std::move(file)) {}

  leveldb::Status Read(uint64_t offset, size_t size, leveldb::Slice* result, char* scratch) const override {
    rocksdb::Slice read;
    rocksdb::IOOptions get;
    get.io_activity = rocksdb::Env::IOActivity::kGet;
    const Status status = work.background ? ReadAhead(offset, size, &read, scratch)
                                          : file_->Read(offset, size, get, &read, scratch, nullptr);
    *result = {read.data(), read.size()};
    return ToLevelDb(status);
  }

 private:
  static constexpr size_t kAheadBytes = 512 * kKiB;

  // A compaction reads block by block, and counts on the kernel's readahead, which direct I/O lacks.
  Status ReadAhead(uint64_t offset, size_t size, rocksdb::Slice* read, char* scratch) const {
    std::scoped_lock lock(mutex_);
    const bool follows = std::exchange(next_offset_, offset + size) == offset && offset > 0;
    if (offset < ahead_offset_ || offset + size > ahead_offset_ + ahead_.size()) {
      ahead_ = std::string();
      if (!follows || size >= kAheadBytes) return file_->Read(offset, size, {}, read, scratch, nullptr);
      std::string bytes(kAheadBytes, '\0');
      KAISO_RETURN_IF_ERROR(file_->Read(offset, bytes.size(), {}, read, bytes.data(), nullptr));
      bytes.resize(read->size());
      ahead_ = std::move(bytes);
      ahead_offset_ = offset;
    }
    *read = {scratch, ahead_.copy(scratch, size, offset - ahead_offset_)};
    return Status::OK();
  }

  const std::unique_ptr<rocksdb::FSRandomAccessFile> file_;
  mutable std::mutex mutex_;
  mutable uint64_t next_offset_ = 0;
  mutable uint64_t ahead_offset_ = 0;
  mutable std::string ahead_;
};

// LevelDB appends a record's header and its body apart, and then flushes.
class RecordWriter : public leveldb::WritableFile {
 public:
  explicit RecordWriter(std::unique_ptr<rocksdb::FSWritableFile> file) : file_(std::move(file)) {}
  ~RecordWriter() override { Drain().PermitUncheckedError(); }

  leveldb::Status Append(const leveldb::Slice& data) override {
    pending_.append(data.data(), data.size());
    return ToLevelDb(pending_.size() < 64 * kKiB ? Status::OK() : Drain());
  }

  leveldb::Status Flush() override { return AfterDrain(&rocksdb::FSWritableFile::Flush); }
  leveldb::Status Sync() override { return AfterDrain(&rocksdb::FSWritableFile::Sync); }
  leveldb::Status Close() override { return AfterDrain(&rocksdb::FSWritableFile::Close); }

 private:
  Status Drain() {
    Status status = pending_.empty() ? Status::OK() : file_->Append(pending_, {}, nullptr);
    pending_.clear();
    return status;
  }

  leveldb::Status AfterDrain(auto step) {
    const Status drained = Drain();
    return ToLevelDb(drained.ok() ? (*file_.*step)({}, nullptr) : drained);
  }

  const std::unique_ptr<rocksdb::FSWritableFile> file_;
  std::string pending_;
};

struct FolderLock : leveldb::FileLock {
  rocksdb::FileLock* held = nullptr;
};

// Files that are not tiered are opened by LevelDB's own Env, which syncs the folder along with a MANIFEST.
class TieredEnv : public leveldb::EnvWrapper {
 public:
  TieredEnv(Env* base, const std::shared_ptr<TieredDatabase>& database)
      : EnvWrapper(base), database_(*database), files_(NewFileSystem(database)) {}

  leveldb::Logger* Watch(leveldb::Logger* logger) { return &watched_.emplace(logger); }

  leveldb::Status NewLogger(const std::string& path, leveldb::Logger** logger) override {
    leveldb::Status opened = target()->NewLogger(path, logger);
    if (opened.ok()) *logger = new LevelLogger(std::unique_ptr<leveldb::Logger>(*logger));
    return opened;
  }

  void Schedule(void (*function)(void*), void* argument) override {
    using Job = std::pair<void (*)(void*), void*>;
    const auto run = [](void* queued) {
      const std::unique_ptr<Job> job(static_cast<Job*>(queued));
      work.background = true;
      job->first(job->second);
      work.background = false;
    };
    target()->Schedule(run, new Job(function, argument));
  }

  leveldb::Status NewSequentialFile(const std::string& path, leveldb::SequentialFile** file) override {
    if (const Destination to = Resolve(database_, path); !to.tiered())
      return target()->NewSequentialFile(to.path, file);
    return Open<InOrderReader>(&rocksdb::FileSystem::NewSequentialFile, path, file);
  }

  leveldb::Status NewRandomAccessFile(const std::string& path, leveldb::RandomAccessFile** file) override {
    if (const Destination to = Resolve(database_, path); !to.tiered())
      return target()->NewRandomAccessFile(to.path, file);
    return Open<BlockReader>(&rocksdb::FileSystem::NewRandomAccessFile, path, file);
  }

  leveldb::Status NewWritableFile(const std::string& path, leveldb::WritableFile** file) override {
    if (const Destination to = Resolve(database_, path); !to.tiered()) return target()->NewWritableFile(to.path, file);
    TellLevel(work.flushing ? 0 : work.compaction_level);
    leveldb::Status opened = Open<RecordWriter>(&rocksdb::FileSystem::NewWritableFile, path, file);
    TellLevel(std::nullopt);
    return opened;
  }

  // LevelDB then begins a new log.
  leveldb::Status NewAppendableFile(const std::string& path, leveldb::WritableFile** file) override {
    if (const Destination to = Resolve(database_, path); !to.tiered())
      return target()->NewAppendableFile(to.path, file);
    *file = nullptr;
    return leveldb::Status::NotSupported(path, "is written only once");
  }

  bool FileExists(const std::string& path) override { return files_->FileExists(path, {}, nullptr).ok(); }

  leveldb::Status GetChildren(const std::string& path, std::vector<std::string>* names) override {
    return ToLevelDb(files_->GetChildren(path, {}, names, nullptr));
  }

  leveldb::Status RemoveFile(const std::string& path) override {
    return ToLevelDb(files_->DeleteFile(path, {}, nullptr));
  }

  leveldb::Status GetFileSize(const std::string& path, uint64_t* size) override {
    return ToLevelDb(files_->GetFileSize(path, {}, size, nullptr));
  }

  leveldb::Status RenameFile(const std::string& from, const std::string& to) override {
    return ToLevelDb(files_->RenameFile(from, to, {}, nullptr));
  }

  leveldb::Status LockFile(const std::string& path, leveldb::FileLock** lock) override {
    auto taken = std::make_unique<FolderLock>();
    const Status locked = files_->LockFile(path, {}, &taken->held, nullptr);
    *lock = locked.ok() ? taken.release() : nullptr;
    return ToLevelDb(locked);
  }

  leveldb::Status UnlockFile(leveldb::FileLock* lock) override {
    const std::unique_ptr<FolderLock> taken(static_cast<FolderLock*>(lock));
    return ToLevelDb(files_->UnlockFile(taken->held, {}, nullptr));
  }

 private:
  template <typename Inner>
  using Opener = Status (rocksdb::FileSystem::*)(const std::string&, const rocksdb::FileOptions&,
                                                 std::unique_ptr<Inner>*, rocksdb::IODebugContext*);

  template <typename Adapter, typename Inner, typename Outer>
  leveldb::Status Open(Opener<Inner> open, const std::string& path, Outer** file) {
    std::unique_ptr<Inner> inner;
    const Status opened = (*files_.*open)(path, {}, &inner, nullptr);
    *file = opened.ok() ? new Adapter(std::move(inner)) : nullptr;
    return ToLevelDb(opened);
  }

  const TieredDatabase& database_;
  const std::unique_ptr<rocksdb::FileSystem> files_;
  std::optional<LevelLogger> watched_;
};

}  // namespace

std::unique_ptr<leveldb::Env> UseDatabase(const std::shared_ptr<TieredDatabase>& database, leveldb::Options* options) {
  auto env = std::make_unique<TieredEnv>(options->env, database);
  options->env = env.get();
  if (options->info_log != nullptr) options->info_log = env->Watch(options->info_log);
  return env;
}

}  // namespace kaiso::storage::library

leveldb::Status kaiso::UseTiers(const std::string& config_file, leveldb::Options* options,
                                std::unique_ptr<leveldb::Env>* env) {
  using namespace storage::library;
  if (options->env != leveldb::Env::Default()) {
    return leveldb::Status::InvalidArgument("the options have an Env already, which the tiers would replace");
  }
  std::shared_ptr<TieredDatabase> database;
  const storage::Status opened = TieredDatabase::Open(config_file, &database);
  if (opened.ok()) *env = UseDatabase(database, options);
  return ToLevelDb(opened);
}
