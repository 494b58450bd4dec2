#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

#include "engine/engine_config.h"
#include "fs/folder.h"

namespace kaiso::storage {

// The path under which RocksDB knows the folder. Nothing of that name exists on the machine.
std::string DatabasePath(const Folder& folder);

// Shows RocksDB a folder as one directory. It needs the listener of placement_listener.h.
std::shared_ptr<rocksdb::FileSystem> NewTierFileSystem(std::shared_ptr<Folder> folder, const EngineConfig& config);

}  // namespace kaiso::storage
