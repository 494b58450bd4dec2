#pragma once

#include <rocksdb/file_system.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "fs/folder.h"
#include "vlog/format.h"

namespace kaiso::storage {

// An open buffer or chunk. It stays readable after its name is gone. Threading: any thread.
class ValueFile {
 public:
  using RecordVisitor = std::function<void(const Place& place, const Record& record)>;

  // The folder must have the file.
  static Status Open(const Folder& folder, const ValueFileName& name, std::shared_ptr<ValueFile>* file);

  ValueFile(const ValueFileName& its_name, std::shared_ptr<StoredFile> its_stored)
      : name(its_name), stored(std::move(its_stored)) {}

  // Reads as a table does, through the caches and within the thread's ReadScope. `bytes` may point outside the buffer.
  Status Read(uint64_t offset, std::span<char> buffer, const rocksdb::IOOptions& options,
              std::string_view* bytes) const;
  // Reads the first `size` bytes from its home.
  Status ReadFront(uint64_t size, std::string* contents) const;
  // Corruption unless they are a header and sound records.
  Status VisitRecords(std::string_view contents, const RecordVisitor& visit) const;
  Status Damaged(uint64_t offset) const;

  // For a buffer, after each append and now and then: it may have moved, and its old copy no longer grows.
  Status FollowHome(const Folder& folder);

  const ValueFileName name;
  const std::shared_ptr<StoredFile> stored;
  // How much is known to be whole records. It is not known for a buffer from before a restart,
  // whose tail may be torn.
  static constexpr uint64_t kUnknown = UINT64_MAX;
  std::atomic<uint64_t> whole_bytes = kUnknown;

 private:
  struct OpenBuffer {
    std::shared_ptr<Copy> home;
    std::shared_ptr<Reader> reader;
  };

  OpenBuffer buffer() const;

  std::unique_ptr<rocksdb::FSRandomAccessFile> chunk_;
  mutable std::mutex mutex_;
  OpenBuffer buffer_;
};

}  // namespace kaiso::storage
