#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

#include "fs/folder.h"

namespace kaiso::storage {

// The path under which RocksDB knows the folder. Nothing of that name exists on the machine.
std::string DatabasePath(const Folder& folder);

// Shows RocksDB a folder as one directory. It needs the listener of placement_listener.h.
// `table_bytes` is the usual size of a table, and `unlogged` says that the host keeps the log.
std::shared_ptr<rocksdb::FileSystem> NewTierFileSystem(std::shared_ptr<Folder> folder, uint64_t table_bytes,
                                                       bool unlogged);

}  // namespace kaiso::storage
