#pragma once

#include <rocksdb/options.h>

#include "base/events.h"
#include "engine/engine_config.h"

namespace kaiso::storage {

// RocksDB's options for all of a node's instances, with the cache and the memtable budget that they share.
// Ownership: `events` outlives them.
rocksdb::Options SharedOptions(const EngineConfig& config, Events& events);

}  // namespace kaiso::storage
