#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <optional>
#include <string>

#include "tiered_database.h"

namespace kaiso::storage::library {

// Says which level the tables that this thread creates are for. Empty leaves it to RocksDB's hints.
void TellLevel(std::optional<int> level);

// For a name that IsTiered. A table appears only at its first write, since the hints come after its creation.
Status NewTieredWriter(TieredDatabase& database, const std::string& name,
                       std::unique_ptr<rocksdb::FSWritableFile>* writer);

}  // namespace kaiso::storage::library
