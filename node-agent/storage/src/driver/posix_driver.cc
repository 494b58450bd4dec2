#include "driver/posix_driver.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <optional>

#include "base/aligned_buffer.h"
#include "base/spare_buffer.h"
#include "driver/file_writer.h"

namespace kaiso::storage {
namespace {

constexpr uint64_t kSectorBytes = 512;

class BufferedReader : public Reader {
 public:
  explicit BufferedReader(File file) : file_(std::move(file)) {}

  Status Read(uint64_t offset, std::span<char> buffer) const override { return file_.Read(offset, buffer); }
  std::optional<Descriptor> descriptor() const override { return Descriptor{&file_.system(), file_.fd(), 1}; }

 private:
  File file_;
};

class DirectReader : public Reader {
 public:
  DirectReader(File file, std::atomic<uint64_t>& alignment) : file_(std::move(file)), alignment_(alignment) {}

  Status Read(uint64_t offset, std::span<char> buffer) const override {
    // Only small buffers are kept, since a host may read from hundreds of threads.
    thread_local AlignedBuffer kept;
    std::optional<SpareBuffer> large;

    const uint64_t alignment = alignment_.load(std::memory_order_relaxed);
    const uint64_t skipped = offset % alignment;
    const size_t size = RoundUp(skipped + buffer.size(), alignment);
    const std::span<char> aligned = buffer.size() <= 256 * kKiB ? kept.Get(size) : large.emplace(size).bytes();
    size_t got = 0;
    const int error = file_.system().Read(file_.fd(), offset - skipped, aligned, &got);
    if (error == EINVAL && alignment < kPageBytes) {  // The device has large sectors.
      alignment_ = kPageBytes;
      return Read(offset, buffer);
    }
    if (error != 0) return FromErrno(error, "read", file_.path());
    if (got < skipped + buffer.size()) return ShortRead(file_.path());
    std::ranges::copy(aligned.subspan(skipped, buffer.size()), buffer.begin());
    return Status::OK();
  }

  std::optional<Descriptor> descriptor() const override { return Descriptor{&file_.system(), file_.fd(), alignment_}; }

 private:
  File file_;
  std::atomic<uint64_t>& alignment_;
};

class BufferedWriter : public FileWriter {
 public:
  explicit BufferedWriter(File file) : FileWriter(std::move(file)) {}
  using FileWriter::SyncName;

  Status Allocate(uint64_t total_bytes) override {
    if (total_bytes <= allocated_) return Status::OK();
    KAISO_RETURN_IF_ERROR(file_.Allocate(allocated_, total_bytes - allocated_, /*extend=*/false));
    allocated_ = total_bytes;
    return Status::OK();
  }

  Status Append(std::string_view data) override {
    KAISO_RETURN_IF_ERROR(file_.Write(size_, data));
    size_ += data.size();
    return Status::OK();
  }

  Status Close() override { return Trim(); }

 protected:
  Status SyncContents() override { return file_.Sync(); }

  Status Trim() {
    if (allocated_ <= size_) return Status::OK();
    allocated_ = size_;
    return file_.Truncate(size_);
  }

  uint64_t size_ = 0;
  uint64_t allocated_ = 0;
};

// Turns appends of any size into the whole pages that direct I/O needs.
class PageBuffer {
 public:
  explicit PageBuffer(File& file) : file_(file), memory_(kMiB), buffer_(memory_.bytes()) {}

  // Goes on after the file's first `offset` bytes.
  Status Resume(uint64_t offset) {
    written_ = end_ = offset;
    start_ = RoundDown(offset, kPageBytes);
    return start_ == end_ ? Status::OK() : file_.Read(start_, buffer_.first(kPageBytes));
  }

  Status Append(std::string_view data) {
    while (!data.empty()) {
      const size_t held = end_ - start_;
      const size_t taken = std::min(data.size(), buffer_.size() - held);
      std::memcpy(buffer_.data() + held, data.data(), taken);
      data.remove_prefix(taken);
      end_ += taken;
      if (held + taken == buffer_.size()) KAISO_RETURN_IF_ERROR(Write());
    }
    return Status::OK();
  }

  // Pads the last page, and keeps it so that the next write can complete it.
  Status Write() {
    if (!has_unwritten()) return Status::OK();
    const size_t held = end_ - start_;
    const size_t padded = RoundUp(held, kPageBytes);
    std::memset(buffer_.data() + held, 0, padded - held);
    KAISO_RETURN_IF_ERROR(file_.Write(start_, {buffer_.data(), padded}));
    written_ = end_;
    const size_t whole = RoundDown(held, kPageBytes);
    std::memmove(buffer_.data(), buffer_.data() + whole, held - whole);
    start_ += whole;
    return Status::OK();
  }

  bool has_unwritten() const { return written_ != end_; }

 private:
  File& file_;
  SpareBuffer memory_;
  std::span<char> buffer_;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  uint64_t written_ = 0;
};

class DirectWriter : public BufferedWriter {
 public:
  explicit DirectWriter(File file) : BufferedWriter(std::move(file)), pages_(file_) {}

  Status Append(std::string_view data) override {
    size_ += data.size();
    return pages_.Append(data);
  }

  Status Close() override {
    if (pages_.has_unwritten()) allocated_ = std::max(allocated_, RoundUp(size_, kPageBytes));
    KAISO_RETURN_IF_ERROR(pages_.Write());
    return Trim();
  }

 private:
  Status SyncContents() override {
    KAISO_RETURN_IF_ERROR(Close());
    return file_.Sync();
  }

  PageBuffer pages_;
};

// Whole pages suit the page cache too, which then never reads one in order to change it.
class PageOverwriter : public Overwriter {
 public:
  explicit PageOverwriter(File file) : file_(std::move(file)), pages_(file_) {}

  Status Resume(uint64_t offset) { return pages_.Resume(offset); }
  Status Append(std::string_view data) override { return pages_.Append(data); }

  Status Sync() override {
    KAISO_RETURN_IF_ERROR(pages_.Write());
    return file_.Sync();
  }

 private:
  File file_;
  PageBuffer pages_;
};

class PosixDriver : public Driver {
 public:
  PosixDriver(System& system, bool direct) : system_(system), wants_direct_(direct) {}

  Status Create(const std::string& path, FileKind kind, Staging staging, std::unique_ptr<Writer>* writer) override {
    File file;
    bool direct = false;
    KAISO_RETURN_IF_ERROR(
        OpenFile(PathWhileWriting(path, staging), O_WRONLY | O_CREAT | O_TRUNC, kind, &file, &direct));
    auto created =
        direct ? std::make_unique<DirectWriter>(std::move(file)) : std::make_unique<BufferedWriter>(std::move(file));
    // A log must outlast its predecessor, which may be deleted before this one is first synced.
    if (kind == FileKind::kLog) KAISO_RETURN_IF_ERROR(created->SyncName());
    *writer = std::move(created);
    return Status::OK();
  }

  Status Open(const std::string& path, FileKind kind, uint64_t /*size*/, std::unique_ptr<Reader>* reader) override {
    File file;
    bool direct = false;
    KAISO_RETURN_IF_ERROR(OpenFile(path, O_RDONLY, kind, &file, &direct));
    if (direct) {
      *reader = std::make_unique<DirectReader>(std::move(file), read_alignment_);
    } else {
      *reader = std::make_unique<BufferedReader>(std::move(file));
    }
    return Status::OK();
  }

  Status Overwrite(const std::string& path, uint64_t offset, std::unique_ptr<Overwriter>* writer) override {
    File file;
    bool direct = false;
    KAISO_RETURN_IF_ERROR(OpenFile(path, O_RDWR, FileKind::kTable, &file, &direct));
    auto opened = std::make_unique<PageOverwriter>(std::move(file));
    KAISO_RETURN_IF_ERROR(opened->Resume(offset));
    *writer = std::move(opened);
    return Status::OK();
  }

  std::vector<std::string> Notes() const override {
    if (!direct_refused_) return {};
    return {"the file system refuses direct I/O, so tables go through the page cache"};
  }

 private:
  Status OpenFile(const std::string& path, int flags, FileKind kind, File* file, bool* direct) {
    *direct = kind == FileKind::kTable && wants_direct_ && !direct_refused_;
    if (*direct) {
      const int error = File::TryOpen(system_, path, flags | O_DIRECT, file);
      if (error != EINVAL) return FromErrno(error, "open", path);
      direct_refused_ = true;
      *direct = false;
    }
    return File::Open(system_, path, flags, file);
  }

  System& system_;
  const bool wants_direct_;
  std::atomic<bool> direct_refused_ = false;
  std::atomic<uint64_t> read_alignment_ = kSectorBytes;
};

}  // namespace

std::unique_ptr<Driver> NewPosixDriver(System& system, bool direct) {
  return std::make_unique<PosixDriver>(system, direct);
}

}  // namespace kaiso::storage
