#include "file_system.h"

#include <rocksdb/version.h>

#include <algorithm>
#include <filesystem>
#include <format>

#include "fs/readers.h"
#include "writers.h"

namespace kaiso::storage::library {
namespace {

using rocksdb::FileOptions;
using rocksdb::IODebugContext;
using rocksdb::IOOptions;

std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

// However the program spells it.
bool IsFolderOf(const TieredDatabase& database, const std::string& folder) {
  std::error_code absent;
  return std::filesystem::equivalent(folder, database.path(), absent);
}

// Plain and cuckoo tables ask for a pointer into a mapping, which would not outlive a move.
class UnmappedReader : public rocksdb::FSRandomAccessFileOwnerWrapper {
 public:
  using FSRandomAccessFileOwnerWrapper::FSRandomAccessFileOwnerWrapper;

  Status Read(uint64_t offset, size_t size, const IOOptions& options, rocksdb::Slice* result, char* scratch,
              IODebugContext* debug) const override {
    if (scratch == nullptr) return Status::NotSupported("tables on Kaiso's tiers cannot be mapped");
    return target()->Read(offset, size, options, result, scratch, debug);
  }
};

// Not a FileSystemWrapper, which would pass the calls that a later RocksDB adds to paths that do not exist.
class TieredFileSystem : public rocksdb::FileSystem {
 public:
  explicit TieredFileSystem(std::shared_ptr<TieredDatabase> database) : database_(std::move(database)) {}

  const char* Name() const override { return "Kaiso"; }

#if ROCKSDB_MAJOR >= 11
  void SupportedOps(int64_t& operations) override {
    operations = 1 << rocksdb::kVerifyAndReconstructRead | 1 << rocksdb::kFSPrefetch;
  }
#endif

  FileOptions OptimizeForLogWrite(const FileOptions& file, const rocksdb::DBOptions& db) const override {
    return base_->OptimizeForLogWrite(file, db);
  }

  FileOptions OptimizeForManifestWrite(const FileOptions& file) const override {
    return base_->OptimizeForManifestWrite(file);
  }

  // Older versions count on the kernel's readahead, which direct I/O lacks.
  FileOptions OptimizeForCompactionTableRead(const FileOptions& file,
                                             const rocksdb::ImmutableDBOptions& db) const override {
    FileOptions options = FileSystem::OptimizeForCompactionTableRead(file, db);
    if (options.compaction_readahead_size == 0) options.compaction_readahead_size = 2 * kMiB;
    return options;
  }

  Status NewSequentialFile(const std::string& path, const FileOptions& options,
                           std::unique_ptr<rocksdb::FSSequentialFile>* file, IODebugContext* debug) override {
    const Destination to = At(path);
    if (!to.tiered()) return base_->NewSequentialFile(to.path, options, file, debug);
    KAISO_RETURN_IF_ERROR(database_->CheckReadable(to.name));
    return NewSequentialReader(files(), to.name, file);
  }

  Status NewRandomAccessFile(const std::string& path, const FileOptions& options,
                             std::unique_ptr<rocksdb::FSRandomAccessFile>* file, IODebugContext* debug) override {
    const Destination to = At(path);
    if (!to.tiered()) return base_->NewRandomAccessFile(to.path, options, file, debug);
    if (KindOf(to.name) != FileKind::kTable) return Status::NotSupported(path + " can be read only in order");
    KAISO_RETURN_IF_ERROR(database_->CheckReadable(to.name));
    KAISO_RETURN_IF_ERROR(NewTableReader(files(), to.name, file));
    if (options.use_mmap_reads) *file = std::make_unique<UnmappedReader>(std::move(*file));
    return Status::OK();
  }

  Status NewWritableFile(const std::string& path, const FileOptions& options,
                         std::unique_ptr<rocksdb::FSWritableFile>* file, IODebugContext* debug) override {
    const Destination to = At(path);
    return to.tiered() ? NewTieredWriter(*database_, to.name, file)
                       : base_->NewWritableFile(to.path, options, file, debug);
  }

  Status ReopenWritableFile(const std::string& path, const FileOptions& options,
                            std::unique_ptr<rocksdb::FSWritableFile>* file, IODebugContext* debug) override {
    const Destination to = At(path);
    return to.tiered() ? Sealed(path) : base_->ReopenWritableFile(to.path, options, file, debug);
  }

  Status NewRandomRWFile(const std::string& path, const FileOptions& options,
                         std::unique_ptr<rocksdb::FSRandomRWFile>* file, IODebugContext* debug) override {
    const Destination to = At(path);
    return to.tiered() ? Sealed(path) : base_->NewRandomRWFile(to.path, options, file, debug);
  }

  Status Truncate(const std::string& path, size_t size, const IOOptions& options, IODebugContext* debug) override {
    const Destination to = At(path);
    return to.tiered() ? Sealed(path) : base_->Truncate(to.path, size, options, debug);
  }

  // Recycling a log gains nothing here, since space is allocated ahead.
  Status ReuseWritableFile(const std::string& path, const std::string& old_path, const FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file, IODebugContext* debug) override {
    if (!At(path).tiered()) return base_->ReuseWritableFile(path, old_path, options, file, debug);
    KAISO_RETURN_IF_ERROR(DeleteFile(old_path, options.io_options, debug));
    return NewWritableFile(path, options, file, debug);
  }

  Status DeleteFile(const std::string& path, const IOOptions& options, IODebugContext* debug) override {
    const Destination to = At(path);
    if (to.is_current) return database_->RemoveCurrent();
    return to.tiered() ? database_->Remove(to.name) : base_->DeleteFile(to.path, options, debug);
  }

  Status RenameFile(const std::string& from, const std::string& to, const IOOptions& options,
                    IODebugContext* debug) override {
    const Destination source = At(from);
    const Destination target = At(to);
    if (target.is_current && !source.tiered()) return database_->ReplaceCurrent(source.path);
    if (!source.tiered() && !target.tiered()) return base_->RenameFile(source.path, target.path, options, debug);
    // RocksDB then deletes the file at once.
    if (to.ends_with(".trash")) return Status::NotSupported("files on Kaiso's tiers are deleted at once");
    KAISO_RETURN_IF_ERROR(CopyFile(from, to));
    return DeleteFile(from, options, debug);
  }

  // It copies where it cannot link. After one refusal, a checkpoint would copy all of the files.
  Status LinkFile(const std::string& from, const std::string& to, const IOOptions& options,
                  IODebugContext* debug) override {
    const Destination source = At(from);
    const Destination target = At(to);
    if (!source.tiered() && !target.tiered()) return base_->LinkFile(source.path, target.path, options, debug);
    if (!target.tiered() && KindOf(source.name) == FileKind::kTable) {
      Status linked =
          OnDisk(source, [&](const std::string& home) { return base_->LinkFile(home, to, options, debug); });
      if (!linked.IsNotSupported()) return linked;
    }
    return CopyFile(from, to);
  }

  Status FileExists(const std::string& path, const IOOptions& options, IODebugContext* debug) override {
    const Destination to = At(path);
    if (!to.tiered()) return base_->FileExists(to.path, options, debug);
    return files().Find(to.name) != nullptr ? Status::OK() : Status::NotFound();
  }

  Status GetFileSize(const std::string& path, const IOOptions& options, uint64_t* size,
                     IODebugContext* debug) override {
    const Destination to = At(path);
    if (!to.tiered()) return base_->GetFileSize(to.path, options, size, debug);
    const std::shared_ptr<StoredFile> file = files().Find(to.name);
    if (file == nullptr) return Absent(to);
    *size = file->size;
    return Status::OK();
  }

  Status GetFileModificationTime(const std::string& path, const IOOptions& options, uint64_t* time,
                                 IODebugContext* debug) override {
    return OnDisk(At(path),
                  [&](const std::string& home) { return base_->GetFileModificationTime(home, options, time, debug); });
  }

  Status IsDirectory(const std::string& path, const IOOptions& options, bool* is_directory,
                     IODebugContext* debug) override {
    return OnDisk(At(path),
                  [&](const std::string& home) { return base_->IsDirectory(home, options, is_directory, debug); });
  }

  Status AreFilesSame(const std::string& first, const std::string& second, const IOOptions& options, bool* same,
                      IODebugContext* debug) override {
    return base_->AreFilesSame(first, second, options, same, debug);  // RocksDB asks it of folders.
  }

  Status GetChildren(const std::string& path, const IOOptions& options, std::vector<std::string>* names,
                     IODebugContext* debug) override {
    KAISO_RETURN_IF_ERROR(base_->GetChildren(path, options, names, debug));
    if (!IsFolderOf(*database_, path)) return Status::OK();
    std::erase_if(*names,
                  [](const std::string& name) { return name == kOwnFolder || name == kCurrentName || IsTiered(name); });
    std::ranges::replace(*names, std::string(kHiddenCurrentName), std::string(kCurrentName));
    for (std::string& name : files().Names()) names->push_back(std::move(name));
    return Status::OK();
  }

  Status GetFreeSpace(const std::string& path, const IOOptions& options, uint64_t* bytes,
                      IODebugContext* debug) override {
    KAISO_RETURN_IF_ERROR(base_->GetFreeSpace(path, options, bytes, debug));
    if (IsFolderOf(*database_, path)) *bytes = std::min(*bytes, files().RoomForTables());
    return Status::OK();
  }

  // A program that opened another folder by mistake would run without its tiers, and never know.
  Status LockFile(const std::string& path, const IOOptions& options, rocksdb::FileLock** lock,
                  IODebugContext* debug) override {
    if (!path.ends_with("/LOCK") || IsFolderOf(*database_, FolderOf(path)))
      return base_->LockFile(path, options, lock, debug);
    return Status::IOError(
        std::format("these options are for the database in {}, the last of its tiers, and not for {}; if the first "
                    "was not meant to lie on tiers, run kaiso gather on it",
                    database_->path(), DirectoryOf(path)));
  }

  // An Env from an options file is never destroyed, so this is its only sign of a close.
  Status UnlockFile(rocksdb::FileLock* lock, const IOOptions& options, IODebugContext* debug) override {
    database_->RequireEveryFile();
    return base_->UnlockFile(lock, options, debug);
  }

  Status NewDirectory(const std::string& path, const IOOptions& options,
                      std::unique_ptr<rocksdb::FSDirectory>* directory, IODebugContext* debug) override {
    return base_->NewDirectory(path, options, directory, debug);
  }

  Status CreateDir(const std::string& path, const IOOptions& options, IODebugContext* debug) override {
    return base_->CreateDir(path, options, debug);
  }

  Status CreateDirIfMissing(const std::string& path, const IOOptions& options, IODebugContext* debug) override {
    return base_->CreateDirIfMissing(path, options, debug);
  }

  Status DeleteDir(const std::string& path, const IOOptions& options, IODebugContext* debug) override {
    return base_->DeleteDir(path, options, debug);
  }

  Status GetTestDirectory(const IOOptions& options, std::string* path, IODebugContext* debug) override {
    return base_->GetTestDirectory(options, path, debug);
  }

  Status GetAbsolutePath(const std::string& path, const IOOptions& options, std::string* absolute,
                         IODebugContext* debug) override {
    return base_->GetAbsolutePath(path, options, absolute, debug);
  }

  Status NewLogger(const std::string& path, const IOOptions& options, std::shared_ptr<rocksdb::Logger>* logger,
                   IODebugContext* debug) override {
    return base_->NewLogger(path, options, logger, debug);
  }

 private:
  Folder& files() const { return database_->files(); }
  Destination At(const std::string& path) const { return Resolve(*database_, path); }

  static Status Sealed(const std::string& path) { return Status::NotSupported(path + " is written only once"); }
  static Status Absent(const Destination& file) { return Status::PathNotFound(file.name + " is on none of the tiers"); }

  // Runs `use` on the file's real path. It does not move meanwhile.
  template <typename Use>
  Status OnDisk(const Destination& destination, Use use) const {
    if (!destination.tiered()) return use(destination.path);
    const std::shared_ptr<StoredFile> file = files().Find(destination.name);
    if (file == nullptr) return Absent(destination);
    std::scoped_lock lock(file->links_mutex);
    return use(files().PathOn(file->home()->device, destination.name));
  }

  // Durable on OK. Off the tiers, the copy has its name only once it is whole.
  Status CopyFile(const std::string& from, const std::string& to) {
    const std::string draft = At(to).tiered() ? to : to + std::string(kStagedSuffix);
    std::unique_ptr<rocksdb::FSSequentialFile> reader;
    std::unique_ptr<rocksdb::FSWritableFile> writer;
    KAISO_RETURN_IF_ERROR(NewSequentialFile(from, {}, &reader, nullptr));
    KAISO_RETURN_IF_ERROR(NewWritableFile(draft, {}, &writer, nullptr));
    if (Status copied = Pour(*reader, *writer); !copied.ok()) {
      writer.reset();
      DeleteFile(draft, {}, nullptr).PermitUncheckedError();
      return copied;
    }
    if (draft == to) return Status::OK();
    KAISO_RETURN_IF_ERROR(base_->RenameFile(draft, to, {}, nullptr));
    return SyncDirectory(System::Real(), FolderOf(to));
  }

  static Status Pour(rocksdb::FSSequentialFile& reader, rocksdb::FSWritableFile& writer) {
    std::string buffer(kMiB, '\0');
    for (rocksdb::Slice piece = buffer; !piece.empty();) {
      KAISO_RETURN_IF_ERROR(reader.Read(buffer.size(), {}, &piece, buffer.data(), nullptr));
      KAISO_RETURN_IF_ERROR(writer.Append(piece, {}, nullptr));
    }
    KAISO_RETURN_IF_ERROR(writer.Sync({}, nullptr));
    return writer.Close({}, nullptr);
  }

  const std::shared_ptr<TieredDatabase> database_;
  const std::shared_ptr<FileSystem> base_ = Default();
};

}  // namespace

Destination Resolve(const TieredDatabase& database, const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  if ((name != kCurrentName && !IsTiered(name)) || !IsFolderOf(database, FolderOf(path))) return {.path = path};
  if (name != kCurrentName) return {.name = name};
  return {.path = JoinPath(database.path(), kHiddenCurrentName), .is_current = true};
}

std::unique_ptr<rocksdb::FileSystem> NewFileSystem(std::shared_ptr<TieredDatabase> database) {
  return std::make_unique<TieredFileSystem>(std::move(database));
}

}  // namespace kaiso::storage::library
