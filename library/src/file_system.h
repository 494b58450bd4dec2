#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

#include "tiered_database.h"

namespace kaiso::storage::library {

// Where a path of the engine's leads.
struct Destination {
  std::string name;  // Of a file on the tiers, or else empty.
  std::string path;  // Of any other.
  bool is_current = false;

  bool tiered() const { return !name.empty(); }
};

Destination Resolve(const TieredDatabase& database, const std::string& path);

// The machine's file system, in which the database's folder seems to hold all of its files.
std::unique_ptr<rocksdb::FileSystem> NewFileSystem(std::shared_ptr<TieredDatabase> database);

}  // namespace kaiso::storage::library
