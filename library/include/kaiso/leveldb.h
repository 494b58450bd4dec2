#pragma once

#include <leveldb/env.h>
#include <leveldb/options.h>
#include <leveldb/status.h>

#include <memory>
#include <string>

namespace kaiso {

// The same as UseTiers of <kaiso/tiers.h>, for LevelDB. Set `info_log`, if at all, before this call.
[[nodiscard]] leveldb::Status UseTiers(const std::string& config_file, leveldb::Options* options,
                                       std::unique_ptr<leveldb::Env>* env);

}  // namespace kaiso
