#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

#include "fs/folder.h"

namespace kaiso::storage {

// Reads a table from its cached blocks or its nearest copy, wherever it moves meanwhile, and counts its heat.
// A cached block or copy that fails a read, or RocksDB's checksum, is dropped in favour of the home.
Status NewTableReader(const Folder& folder, const std::string& name,
                      std::unique_ptr<rocksdb::FSRandomAccessFile>* reader);

// Reads as much of a file as has been written by now.
Status NewSequentialReader(const Folder& folder, const std::string& name,
                           std::unique_ptr<rocksdb::FSSequentialFile>* reader);

}  // namespace kaiso::storage
