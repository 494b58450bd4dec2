#include "driver/pmem_driver.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>

#include "base/units.h"
#include "driver/file_writer.h"
#include "driver/log_length.h"
#include "driver/posix_driver.h"

namespace kaiso::storage {
namespace {

class MappedReader : public Reader {
 public:
  MappedReader(System& system, std::string path, Mapping mapping)
      : system_(system), path_(std::move(path)), mapping_(mapping) {}
  ~MappedReader() override { system_.Unmap(mapping_); }

  Status Read(uint64_t offset, std::span<char> buffer) const override {
    if (offset > mapping_.size || buffer.size() > mapping_.size - offset) return ShortRead(path_);
    std::copy_n(mapping_.data + offset, buffer.size(), buffer.begin());
    return Status::OK();
  }

  std::string_view mapped() const override { return {mapping_.data, mapping_.size}; }

 private:
  System& system_;
  const std::string path_;
  const Mapping mapping_;
};

class MappedWriter : public FileWriter {
 public:
  // A log has a `length`. A table has none, and is cut to size at each sync instead.
  MappedWriter(File file, std::unique_ptr<LogLength> length, std::atomic<bool>& not_pmem)
      : FileWriter(std::move(file)), length_(std::move(length)), not_pmem_(not_pmem) {}
  ~MappedWriter() override { Unmap(); }
  using FileWriter::SyncName;

  Status Allocate(uint64_t total_bytes) override {
    if (total_bytes <= mapping_.size) return Status::OK();
    metadata_changed_ = true;
    KAISO_RETURN_IF_ERROR(file_.Allocate(size_, total_bytes - size_, /*extend=*/true));
    Mapping larger;
    KAISO_RETURN_IF_ERROR(FromErrno(file_.system().MapForWriting(file_.path(), size_, &larger), "map", file_.path()));
    Unmap();
    mapping_ = larger;
    if (!mapping_.is_pmem) not_pmem_ = true;
    return Status::OK();
  }

  Status Append(std::string_view data) override {
    if (data.empty()) return Status::OK();
    KAISO_RETURN_IF_ERROR(Allocate(size_ + data.size()));
    file_.system().Store(mapping_, size_, data);
    size_ += data.size();
    // A drain covers only its own thread's stores, and another thread may call Sync.
    return mapping_.is_pmem ? Persist() : Status::OK();
  }

  Status Close() override {
    if (length_ == nullptr) return Trim();
    KAISO_RETURN_IF_ERROR(SyncContents());
    KAISO_RETURN_IF_ERROR(Trim());
    KAISO_RETURN_IF_ERROR(file_.Sync());
    return length_->Remove();
  }

 private:
  Status SyncContents() override {
    KAISO_RETURN_IF_ERROR(Persist());
    if (length_ == nullptr) KAISO_RETURN_IF_ERROR(Trim());
    if (std::exchange(metadata_changed_, false)) KAISO_RETURN_IF_ERROR(file_.Sync());
    return length_ == nullptr ? Status::OK() : length_->Set(size_);
  }

  Status Persist() {
    if (persisted_ == size_) return Status::OK();
    const int error = file_.system().Persist(mapping_, persisted_, size_ - persisted_);
    persisted_ = size_;
    return FromErrno(error, "sync", file_.path());
  }

  Status Trim() {
    Unmap();
    if (trimmed_at_ == size_ && !metadata_changed_) return Status::OK();
    trimmed_at_ = size_;
    metadata_changed_ = true;
    return file_.Truncate(size_);
  }

  void Unmap() {
    if (mapping_.data != nullptr) file_.system().Unmap(std::exchange(mapping_, {}));
  }

  const std::unique_ptr<LogLength> length_;
  std::atomic<bool>& not_pmem_;
  Mapping mapping_;
  uint64_t size_ = 0;
  uint64_t persisted_ = 0;
  std::optional<uint64_t> trimmed_at_;
  bool metadata_changed_ = true;
};

class MappedOverwriter : public Overwriter {
 public:
  MappedOverwriter(System& system, std::string path, Mapping mapping, uint64_t offset)
      : system_(system), path_(std::move(path)), mapping_(mapping), end_(offset), persisted_(offset) {}
  ~MappedOverwriter() override { system_.Unmap(mapping_); }

  Status Append(std::string_view data) override {
    if (end_ + data.size() > mapping_.size) return ShortRead(path_);
    if (!data.empty()) system_.Store(mapping_, end_, data);
    end_ += data.size();
    return Status::OK();
  }

  Status Sync() override {
    const uint64_t start = std::exchange(persisted_, end_);
    return FromErrno(system_.Persist(mapping_, start, end_ - start), "sync", path_);
  }

 private:
  System& system_;
  const std::string path_;
  const Mapping mapping_;
  uint64_t end_;
  uint64_t persisted_;
};

class PmemDriver : public Driver {
 public:
  explicit PmemDriver(System& system) : system_(system), plain_(NewPosixDriver(system, /*direct=*/false)) {}

  Status Create(const std::string& path, FileKind kind, Staging staging, std::unique_ptr<Writer>* writer) override {
    if (kind == FileKind::kMetadata) return plain_->Create(path, kind, staging, writer);
    std::unique_ptr<LogLength> length;
    if (kind == FileKind::kLog) {
      KAISO_RETURN_IF_ERROR(LogLength::Create(system_, path, &length));
      if (!length->is_pmem()) not_pmem_ = true;
    }
    File file;
    KAISO_RETURN_IF_ERROR(File::Open(system_, PathWhileWriting(path, staging), O_RDWR | O_CREAT | O_TRUNC, &file));
    auto created = std::make_unique<MappedWriter>(std::move(file), std::move(length), not_pmem_);
    if (kind == FileKind::kLog) KAISO_RETURN_IF_ERROR(created->SyncName());
    *writer = std::move(created);
    return Status::OK();
  }

  Status Open(const std::string& path, FileKind kind, uint64_t size, std::unique_ptr<Reader>* reader) override {
    if (kind != FileKind::kTable || size == 0) return plain_->Open(path, kind, size, reader);
    // Touching a mapping past the end of its file would raise SIGBUS.
    PathInfo info;
    KAISO_RETURN_IF_ERROR(FromErrno(system_.Stat(path, &info), "open", path));
    if (info.size < size) return ShortRead(path);
    File file;
    KAISO_RETURN_IF_ERROR(File::Open(system_, path, O_RDONLY, &file));
    Mapping mapping;
    if (system_.MapForReading(file.fd(), size, &mapping) != 0) {
      out_of_mappings_ = true;
      return plain_->Open(path, kind, size, reader);
    }
    *reader = std::make_unique<MappedReader>(system_, path, mapping);
    return Status::OK();
  }

  Status Overwrite(const std::string& path, uint64_t offset, std::unique_ptr<Overwriter>* writer) override {
    Mapping mapping;
    KAISO_RETURN_IF_ERROR(FromErrno(system_.MapForWriting(path, offset, &mapping), "map", path));
    if (!mapping.is_pmem) not_pmem_ = true;
    *writer = std::make_unique<MappedOverwriter>(system_, path, mapping, offset);
    return Status::OK();
  }

  std::vector<std::string> Notes() const override {
    std::vector<std::string> notes;
    if (not_pmem_) notes.emplace_back("not persistent memory, so syncs use msync");
    if (out_of_mappings_) notes.emplace_back("some tables could not be mapped: raise vm.max_map_count");
    return notes;
  }

 private:
  System& system_;
  const std::unique_ptr<Driver> plain_;
  std::atomic<bool> not_pmem_ = false;
  std::atomic<bool> out_of_mappings_ = false;
};

}  // namespace

std::unique_ptr<Driver> NewPmemDriver(System& system) { return std::make_unique<PmemDriver>(system); }

}  // namespace kaiso::storage
