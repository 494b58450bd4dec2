#pragma once

#include <rocksdb/env.h>
#include <rocksdb/options.h>
#include <rocksdb/status.h>

#include <memory>
#include <string>

namespace kaiso {

// Sets `options` up to keep one database on the tiers of a YAML file. The last tier's folder is the
// database's own. A database that is already there is adopted in place; from then on, RocksDB opens it
// only with options set up by this call, until Gather.
// Durability: safe to crash at any point. A bad config, or a tier that lacks its files, changes nothing.
// Ownership: `env` must outlive the database. The tiers stay locked until it, and all that uses it, is gone.
[[nodiscard]] rocksdb::Status UseTiers(const std::string& config_file, rocksdb::Options* options,
                                       std::unique_ptr<rocksdb::Env>* env);

// Brings all files of a closed RocksDB or LevelDB database back into its folder, and empties its other tiers.
// Durability: safe to crash at any point, and then to be called again.
[[nodiscard]] rocksdb::Status Gather(const std::string& database_folder);

}  // namespace kaiso
