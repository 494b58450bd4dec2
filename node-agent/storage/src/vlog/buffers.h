#pragma once

#include <rocksdb/file_system.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>

#include "vlog/value_files.h"

namespace kaiso::storage {

// Appends an instance's new records to a file on the fastest tier, and starts another when that is full.
// Threading: any thread. After a failure other than NoSpace it takes and syncs nothing more.
class Buffers {
 public:
  Buffers(Folder& folder, ValueFiles& files) : folder_(folder), files_(files) {}

  // The records end up at `offset` in `file`. A buffer is full once it has `most_bytes`.
  Status Append(std::string_view records, uint64_t most_bytes, std::shared_ptr<ValueFile>* file, uint64_t* offset);
  // Makes all appends so far durable.
  Status Sync();
  // Syncs and closes the buffer with this number, if it is the open one.
  Status Seal(uint32_t number);

 private:
  Status Start();
  Status Write(std::string_view bytes);
  Status SyncLocked();
  Status SealLocked();

  Folder& folder_;
  ValueFiles& files_;
  std::mutex mutex_;
  std::shared_ptr<ValueFile> open_;
  std::unique_ptr<rocksdb::FSWritableFile> writer_;
  bool unsynced_ = false;
  Status failure_;
};

// A file system for the index, whose tables can refer only to records that are durable. RocksDB flushes when it likes,
// but a memtable is closed before its table is created.
std::shared_ptr<rocksdb::FileSystem> SyncBeforeTables(Buffers& buffers,
                                                      const std::shared_ptr<rocksdb::FileSystem>& files);

}  // namespace kaiso::storage
