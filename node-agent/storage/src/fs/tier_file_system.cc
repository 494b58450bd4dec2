#include "fs/tier_file_system.h"

#include <algorithm>
#include <thread>

#include "fs/ingested.h"
#include "fs/log_witness.h"
#include "fs/placed_writer.h"
#include "fs/placement_listener.h"
#include "fs/readers.h"

namespace kaiso::storage {
namespace {

using rocksdb::FileOptions;
using rocksdb::IODebugContext;
using rocksdb::IOOptions;

// A file's first sync and a rename each sync their own directory, so the log never waits
// for a directory on a slow device.
class Directory : public rocksdb::FSDirectory {
 public:
  Status Fsync(const IOOptions&, IODebugContext*) override { return Status::OK(); }
  Status Close(const IOOptions&, IODebugContext*) override { return Status::OK(); }
};

class TierFileSystem : public rocksdb::FileSystem {
 public:
  TierFileSystem(std::shared_ptr<Folder> folder, uint64_t table_bytes, bool unlogged)
      : folder_(std::move(folder)), root_(DatabasePath(*folder_)), table_bytes_(table_bytes), unlogged_(unlogged) {}

  const char* Name() const override { return "Kaiso"; }

  void SupportedOps(int64_t& operations) override {
    operations = 1 << rocksdb::kVerifyAndReconstructRead | 1 << rocksdb::kFSPrefetch;
  }

  FileOptions OptimizeForLogWrite(const FileOptions& file, const rocksdb::DBOptions& db) const override {
    return WithLeastBuffer(FileSystem::OptimizeForLogWrite(file, db));
  }

  FileOptions OptimizeForManifestWrite(const FileOptions& file) const override { return WithLeastBuffer(file); }

  Status NewSequentialFile(const std::string& path, const FileOptions&,
                           std::unique_ptr<rocksdb::FSSequentialFile>* file, IODebugContext*) override {
    return NewSequentialReader(*folder_, NameOf(path), file);
  }

  Status NewRandomAccessFile(const std::string& path, const FileOptions&,
                             std::unique_ptr<rocksdb::FSRandomAccessFile>* file, IODebugContext*) override {
    return NewTableReader(*folder_, NameOf(path), file);
  }

  Status NewWritableFile(const std::string& path, const FileOptions&, std::unique_ptr<rocksdb::FSWritableFile>* file,
                         IODebugContext*) override {
    const std::string name = NameOf(path);
    if (name.empty()) return Outside(path);
    const std::optional<int> ingested = IngestLevel(name);
    const Diversion diversion = KindOf(name) == FileKind::kTable ? FlushDiversion() : Diversion();
    const TablePurpose purpose{ingested.value_or(LevelBeingWritten()),
                               table_bytes_,
                               ingested.has_value(),
                               IngestLoadBytes(name),
                               diversion.tier,
                               diversion.rushed};
    KAISO_RETURN_IF_ERROR(NewPlacedWriter(*folder_, name, purpose, file));
    if (unlogged_ && name.starts_with("MANIFEST-")) *file = WitnessSyncs(*folder_, name, std::move(*file));
    return Status::OK();
  }

  Status DeleteFile(const std::string& path, const IOOptions&, IODebugContext*) override {
    // A failed ingestion deletes its tables, although the MANIFEST may have their names by now.
    // RocksDB's search for obsolete files knows when they can go.
    if (IsBeingIngested(NameOf(path))) return Status::OK();
    return folder_->Remove(NameOf(path));
  }

  Status RenameFile(const std::string& from, const std::string& to, const IOOptions&, IODebugContext*) override {
    return NameOf(to).empty() ? Outside(to) : folder_->Rename(NameOf(from), NameOf(to));
  }

  // For ingestion, whose entry in the MANIFEST must not be durable before the new name is.
  Status LinkFile(const std::string& from, const std::string& to, const IOOptions&, IODebugContext*) override {
    const std::shared_ptr<StoredFile> table = folder_->Find(NameOf(from));
    if (table == nullptr) return Status::PathNotFound(from + " is on none of the tiers");
    if (NameOf(to).empty()) return Outside(to);
    ingester_ = std::this_thread::get_id();
    KAISO_RETURN_IF_ERROR(folder_->Link(NameOf(to), table));
    const std::scoped_lock lock(table->links_mutex);
    return SyncDirectory(folder_->tiers().system(), JoinPath(table->home()->device.path, folder_->directory()));
  }

  Status FileExists(const std::string& path, const IOOptions&, IODebugContext*) override {
    return IsRoot(path) || folder_->Find(NameOf(path)) != nullptr ? Status::OK() : Status::NotFound();
  }

  Status GetFileSize(const std::string& path, const IOOptions&, uint64_t* size, IODebugContext*) override {
    const std::shared_ptr<StoredFile> file = folder_->Find(NameOf(path));
    if (file == nullptr) return Status::PathNotFound(path + " is on none of the tiers");
    *size = file->size;
    return Status::OK();
  }

  Status GetChildren(const std::string& path, const IOOptions&, std::vector<std::string>* names,
                     IODebugContext*) override {
    if (!IsRoot(path)) return Status::NotFound();
    *names = folder_->Names();
    return Status::OK();
  }

  Status GetFreeSpace(const std::string&, const IOOptions&, uint64_t* bytes, IODebugContext*) override {
    *bytes = folder_->RoomForTables();
    return Status::OK();
  }

  Status NewDirectory(const std::string& path, const IOOptions&, std::unique_ptr<rocksdb::FSDirectory>* directory,
                      IODebugContext*) override {
    *directory = std::make_unique<Directory>();
    return RequireRoot(path);
  }

  Status IsDirectory(const std::string& path, const IOOptions& options, bool* is_directory,
                     IODebugContext* debug) override {
    *is_directory = IsRoot(path);
    return FileExists(path, options, debug);
  }

  Status CreateDir(const std::string& path, const IOOptions&, IODebugContext*) override { return RequireRoot(path); }

  Status CreateDirIfMissing(const std::string& path, const IOOptions&, IODebugContext*) override {
    return RequireRoot(path);
  }

  Status GetAbsolutePath(const std::string& path, const IOOptions&, std::string* absolute, IODebugContext*) override {
    *absolute = path;
    return Status::OK();
  }

  // The devices are locked, and a node opens each instance once.
  Status LockFile(const std::string&, const IOOptions&, rocksdb::FileLock** lock, IODebugContext*) override {
    *lock = &lock_;
    return Status::OK();
  }

  Status UnlockFile(rocksdb::FileLock*, const IOOptions&, IODebugContext*) override { return Status::OK(); }

  Status DeleteDir(const std::string&, const IOOptions&, IODebugContext*) override { return Status::NotSupported(); }

  Status GetFileModificationTime(const std::string&, const IOOptions&, uint64_t*, IODebugContext*) override {
    return Status::NotSupported();
  }

  Status GetTestDirectory(const IOOptions&, std::string*, IODebugContext*) override { return Status::NotSupported(); }

 private:
  // Each of hundreds of unlogged instances keeps both files open, and writes next to nothing to them.
  FileOptions WithLeastBuffer(FileOptions options) const {
    if (unlogged_) options.writable_file_max_buffer_size = kPageBytes;
    return options;
  }

  // By this thread: another may compact a table away as soon as it is in.
  bool IsBeingIngested(const std::string& name) const {
    if (ingester_ != std::this_thread::get_id() || IngestLevel(name).has_value()) return false;
    const std::shared_ptr<StoredFile> table = folder_->Find(name);
    return std::ranges::any_of(folder_->Files(), [&](const auto& other) {
      return other.second == table && IngestLevel(other.first).has_value();
    });
  }

  bool IsRoot(std::string_view path) const { return path.substr(0, path.find_last_not_of('/') + 1) == root_; }
  Status RequireRoot(const std::string& path) const { return IsRoot(path) ? Status::OK() : Outside(path); }
  Status Outside(const std::string& path) const { return Status::NotSupported(path + " is outside " + root_); }

  // Empty for a path outside the folder.
  std::string NameOf(const std::string& path) const {
    const size_t slash = path.rfind('/');
    return slash != std::string::npos && IsRoot(std::string_view(path).substr(0, slash)) ? path.substr(slash + 1) : "";
  }

  const std::shared_ptr<Folder> folder_;
  const std::string root_;
  const uint64_t table_bytes_;
  const bool unlogged_;
  rocksdb::FileLock lock_;
  std::atomic<std::thread::id> ingester_;
};

}  // namespace

std::string DatabasePath(const Folder& folder) { return "/" + folder.directory(); }

std::shared_ptr<rocksdb::FileSystem> NewTierFileSystem(std::shared_ptr<Folder> folder, uint64_t table_bytes,
                                                       bool unlogged) {
  return std::make_shared<TierFileSystem>(std::move(folder), table_bytes, unlogged);
}

}  // namespace kaiso::storage
