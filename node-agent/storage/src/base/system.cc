#include "base/system.h"

#include <fcntl.h>
#include <libpmem.h>
#include <liburing.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/units.h"

namespace kaiso::storage {
namespace {

constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack and older kernels refuse.

// The Go runtime's signals interrupt calls on any thread.
template <typename Call>
int Retrying(Call call) {
  while (call() < 0) {
    if (errno != EINTR) return errno;
  }
  return 0;
}

class Ring {
 public:
  static constexpr size_t kDepth = 64;

  Ring() : usable_(io_uring_queue_init(kDepth, &ring_, 0) == 0) {}
  ~Ring() { Retire(); }

  void Read(std::span<RawRead> reads) {
    if (!usable_) return;
    for (RawRead& read : reads) {
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      io_uring_prep_read(entry, read.fd, read.buffer.data(), read.buffer.size(), read.offset);
      io_uring_sqe_set_data(entry, &read);
    }
    const int submitted = io_uring_submit_and_wait(&ring_, reads.size());
    for (int reaped = 0; reaped < submitted;) {
      io_uring_cqe* done = nullptr;
      const int error = io_uring_wait_cqe(&ring_, &done);
      if (error == -EINTR || error == -EAGAIN) continue;
      if (error != 0) std::abort();  // The kernel may still write to buffers that the caller is about to free.
      static_cast<RawRead*>(io_uring_cqe_get_data(done))->got = std::max(done->res, 0);
      io_uring_cqe_seen(&ring_, done);
      ++reaped;
    }
    // What was not submitted must never be.
    if (submitted != static_cast<int>(reads.size())) Retire();
  }

 private:
  void Retire() {
    if (usable_) io_uring_queue_exit(&ring_);
    usable_ = false;
  }

  io_uring ring_{};
  bool usable_;
};

}  // namespace

System& System::Real() {
  static auto* const real = new System;  // Outlives threads that are still running at exit.
  return *real;
}

int System::Open(const std::string& path, int flags, int* fd) {
  return Retrying([&] { return *fd = ::open(path.c_str(), flags | O_CLOEXEC, 0600); });
}

void System::Close(int fd) { ::close(fd); }

int System::Read(int fd, uint64_t offset, std::span<char> buffer, size_t* got) {
  // A regular file reads short only at its end, and a second direct read there would be unaligned.
  ssize_t count = 0;
  const int error =
      Retrying([&] { return count = ::pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(offset)); });
  *got = error == 0 ? count : 0;
  return error;
}

void System::ReadMany(std::span<RawRead> reads) {
  thread_local Ring ring;
  for (size_t first = 0; first < reads.size(); first += Ring::kDepth) {
    ring.Read(reads.subspan(first, std::min(Ring::kDepth, reads.size() - first)));
  }
}

int System::Write(int fd, uint64_t offset, std::string_view data) {
  while (!data.empty()) {
    ssize_t count = 0;
    const int error =
        Retrying([&] { return count = ::pwrite(fd, data.data(), data.size(), static_cast<off_t>(offset)); });
    if (error != 0) return error;
    data.remove_prefix(count);
    offset += count;
  }
  return 0;
}

int System::Allocate(int fd, uint64_t offset, uint64_t size, bool extend) {
  const auto start = static_cast<off_t>(offset);
  const auto length = static_cast<off_t>(size);
  const int error = Retrying([&] { return ::fallocate(fd, extend ? 0 : FALLOC_FL_KEEP_SIZE, start, length); });
  if (error != EOPNOTSUPP) return error;
  return extend ? ::posix_fallocate(fd, start, length) : 0;  // Which writes zeros.
}

int System::Truncate(int fd, uint64_t size) {
  return Retrying([&] { return ::ftruncate(fd, static_cast<off_t>(size)); });
}

int System::Sync(int fd) {
  return Retrying([&] { return ::fdatasync(fd); });
}

int System::Lock(int fd) {
  return Retrying([&] { return ::flock(fd, LOCK_EX | LOCK_NB); });
}

int System::Stat(const std::string& path, PathInfo* info) {
  struct stat status{};
  const int error = Retrying([&] { return ::stat(path.c_str(), &status); });
  *info = {S_ISDIR(status.st_mode), static_cast<uint64_t>(status.st_size), status.st_ino};
  return error;
}

int System::StatVolume(const std::string& path, Volume* volume) {
  struct stat status{};
  struct statfs usage{};
  if (const int error = Retrying([&] { return ::stat(path.c_str(), &status); }); error != 0) return error;
  if (const int error = Retrying([&] { return ::statfs(path.c_str(), &usage); }); error != 0) return error;
  *volume = {.id = status.st_dev};
  // A file system with no limit, such as ramfs, reports no blocks at all.
  if (usage.f_blocks != 0) volume->free_bytes = usage.f_bavail * usage.f_frsize;
  return 0;
}

int System::List(const std::string& directory, std::vector<std::string>* names) {
  names->clear();
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    names->push_back(entry->path().filename());
  }
  std::ranges::sort(*names);
  return error.value();
}

int System::Rename(const std::string& from, const std::string& to) {
  return Retrying([&] { return ::rename(from.c_str(), to.c_str()); });
}

int System::Link(const std::string& from, const std::string& to) {
  return Retrying([&] { return ::link(from.c_str(), to.c_str()); });
}

int System::Unlink(const std::string& path) {
  return Retrying([&] { return ::unlink(path.c_str()); });
}

int System::MakeDirectory(const std::string& path) {
  return Retrying([&] { return ::mkdir(path.c_str(), 0700); });
}

int System::RemoveDirectory(const std::string& path) {
  return Retrying([&] { return ::rmdir(path.c_str()); });
}

int System::CheckWritable(const std::string& directory) {
  return ::faccessat(AT_FDCWD, directory.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

bool System::IsInMemory(const std::string& path) {
  struct statfs status{};
  return ::statfs(path.c_str(), &status) == 0 && (status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC);
}

int System::MapForReading(int fd, size_t size, Mapping* mapping) {
  // Not through libpmem, which maps writable: a stray store must not reach a sealed file.
  void* data = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) return errno;
  *mapping = {static_cast<char*>(data), size, false};
  return 0;
}

int System::MapForWriting(const std::string& path, size_t next_offset, Mapping* mapping) {
  size_t size = 0;
  int is_pmem = 0;
  void* data = pmem_map_file(path.c_str(), 0, 0, 0, &size, &is_pmem);
  if (data == nullptr) return errno;
  *mapping = {static_cast<char*>(data), size, is_pmem != 0};
  // One call costs far less than a fault on every page.
  const size_t first = RoundDown(next_offset, kPageBytes);
  ::madvise(mapping->data + first, size - first, kPopulateWrite);
  return 0;
}

void System::Unmap(const Mapping& mapping) { pmem_unmap(mapping.data, mapping.size); }

void System::Store(const Mapping& mapping, size_t offset, std::string_view data) {
  if (mapping.is_pmem) {
    pmem_memcpy(mapping.data + offset, data.data(), data.size(), PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
  } else {
    std::memcpy(mapping.data + offset, data.data(), data.size());
  }
}

int System::Persist(const Mapping& mapping, size_t offset, size_t size) {
  if (!mapping.is_pmem) return Retrying([&] { return pmem_msync(mapping.data + offset, size); });
  pmem_drain();
  return 0;
}

}  // namespace kaiso::storage
