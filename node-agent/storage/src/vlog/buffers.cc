#include "vlog/buffers.h"

#include "fs/placed_writer.h"

namespace kaiso::storage {
namespace {

class SyncingFileSystem : public rocksdb::FileSystemWrapper {
 public:
  SyncingFileSystem(Buffers& buffers, const std::shared_ptr<rocksdb::FileSystem>& files)
      : FileSystemWrapper(files), buffers_(buffers) {}

  const char* Name() const override { return "KaisoIndex"; }

  Status NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                         std::unique_ptr<rocksdb::FSWritableFile>* file, rocksdb::IODebugContext* debug) override {
    if (KindOf(path) == FileKind::kTable) KAISO_RETURN_IF_ERROR(buffers_.Sync());
    return target()->NewWritableFile(path, options, file, debug);
  }

 private:
  Buffers& buffers_;
};

}  // namespace

Status Buffers::Append(std::string_view records, uint64_t most_bytes, std::shared_ptr<ValueFile>* file,
                       uint64_t* offset) {
  std::scoped_lock lock(mutex_);
  KAISO_RETURN_IF_ERROR(failure_);
  if (open_ != nullptr && open_->whole_bytes >= most_bytes) KAISO_RETURN_IF_ERROR(SealLocked());
  if (open_ == nullptr) KAISO_RETURN_IF_ERROR(Start());
  if (open_->whole_bytes == 0) KAISO_RETURN_IF_ERROR(Write(kValueFileHeader));
  *file = open_;
  *offset = open_->whole_bytes;
  return Write(records);
}

Status Buffers::Start() {
  const ValueFileName name = files_.NewName(/*is_chunk=*/false);
  Status started = NewPlacedWriter(folder_, name.Text(), {}, &writer_);
  if (started.ok()) started = ValueFile::Open(folder_, name, &open_);
  if (!started.ok()) {
    writer_.reset();
    folder_.Remove(name.Text()).PermitUncheckedError();  // Or the next open will.
    return started;
  }
  open_->whole_bytes = 0;
  files_.Add(open_);
  return Status::OK();
}

Status Buffers::Write(std::string_view bytes) {
  const Status allocated = writer_->Allocate(open_->whole_bytes, bytes.size(), {}, nullptr);
  if (allocated.IsNoSpace()) return Status(allocated);
  unsynced_ = true;
  failure_ = allocated.ok() ? writer_->Append(bytes, {}, nullptr) : allocated;
  if (failure_.ok()) failure_ = open_->FollowHome(folder_);
  if (failure_.ok()) open_->whole_bytes += bytes.size();
  // It will not pass by itself, as NoSpace promises to.
  if (failure_.IsNoSpace()) failure_ = Status::IOError(MessageOf(failure_));
  return failure_;
}

Status Buffers::Sync() {
  std::scoped_lock lock(mutex_);
  return SyncLocked();
}

Status Buffers::SyncLocked() {
  if (!failure_.ok() || !std::exchange(unsynced_, false)) return failure_;
  if (const Status synced = writer_->Sync({}, nullptr); !synced.ok()) failure_ = Status::IOError(MessageOf(synced));
  return failure_;
}

Status Buffers::Seal(uint32_t number) {
  std::scoped_lock lock(mutex_);
  return open_ != nullptr && open_->name.number == number ? SealLocked() : Status::OK();
}

Status Buffers::SealLocked() {
  KAISO_RETURN_IF_ERROR(SyncLocked());
  open_.reset();
  return std::exchange(writer_, nullptr)->Close({}, nullptr);
}

std::shared_ptr<rocksdb::FileSystem> SyncBeforeTables(Buffers& buffers,
                                                      const std::shared_ptr<rocksdb::FileSystem>& files) {
  return std::make_shared<SyncingFileSystem>(buffers, files);
}

}  // namespace kaiso::storage
