#pragma once

#include <leveldb/env.h>

#include <memory>

#include "base/system.h"

namespace kaiso::storage::library {

// LevelDB's own Env, except that it writes files through `system`, where a test can cut the power.
std::unique_ptr<leveldb::Env> NewSystemEnv(System& system);

}  // namespace kaiso::storage::library
