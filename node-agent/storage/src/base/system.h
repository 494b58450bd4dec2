#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kaiso::storage {

struct PathInfo {
  bool is_directory = false;
  uint64_t size = 0;
  uint64_t inode = 0;
};

struct Volume {
  uint64_t id = 0;  // The same for all folders of one file system.
  uint64_t free_bytes = UINT64_MAX;
};

struct Mapping {
  char* data = nullptr;
  size_t size = 0;
  bool is_pmem = false;  // Stores persist without a system call.
};

struct RawRead {
  int fd = -1;
  uint64_t offset = 0;
  std::span<char> buffer;
  size_t got = 0;  // Short after a failure.
};

// Every call that the library makes to the kernel's file systems and to libpmem.
// Tests override it to fail calls and to cut the power under the real drivers.
// Methods return 0 or an errno, and may be called from any thread.
class System {
 public:
  static System& Real();
  virtual ~System() = default;

  virtual int Open(const std::string& path, int flags, int* fd);
  virtual void Close(int fd);
  // Fills the buffer, or reads up to the end of the file.
  virtual int Read(int fd, uint64_t offset, std::span<char> buffer, size_t* got);
  // Runs the reads at once through io_uring. Where that is forbidden, it reads nothing.
  virtual void ReadMany(std::span<RawRead> reads);
  virtual int Write(int fd, uint64_t offset, std::string_view data);
  // Sets blocks aside for [offset, offset + size). With `extend`, the file grows to hold them.
  virtual int Allocate(int fd, uint64_t offset, uint64_t size, bool extend);
  virtual int Truncate(int fd, uint64_t size);
  // Makes a file's data and size durable, or a directory's entries.
  virtual int Sync(int fd);
  // Exclusive and without waiting, until the descriptor is closed.
  virtual int Lock(int fd);

  virtual int Stat(const std::string& path, PathInfo* info);
  virtual int StatVolume(const std::string& path, Volume* volume);
  virtual int List(const std::string& directory, std::vector<std::string>* names);
  virtual int Rename(const std::string& from, const std::string& to);
  virtual int Link(const std::string& from, const std::string& to);
  virtual int Unlink(const std::string& path);
  virtual int MakeDirectory(const std::string& path);
  virtual int RemoveDirectory(const std::string& path);
  // Whether this user may list the directory and change its entries. It needs no room.
  virtual int CheckWritable(const std::string& directory);
  virtual bool IsInMemory(const std::string& path);

  virtual int MapForReading(int fd, size_t size, Mapping* mapping);
  // Maps the whole file. Its blocks must be allocated, or a store may raise SIGBUS.
  // Writes are expected from `next_offset` on.
  virtual int MapForWriting(const std::string& path, size_t next_offset, Mapping* mapping);
  virtual void Unmap(const Mapping& mapping);
  // Aligned stores of 8 bytes are atomic. No store is durable before Persist.
  virtual void Store(const Mapping& mapping, size_t offset, std::string_view data);
  // Makes stores to the range durable. On real pmem, only those of this thread.
  virtual int Persist(const Mapping& mapping, size_t offset, size_t size);
};

}  // namespace kaiso::storage
