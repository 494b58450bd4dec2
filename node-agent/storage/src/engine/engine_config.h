#pragma once

#include <chrono>
#include <cstdint>

#include "base/units.h"

namespace kaiso::storage {

// Mirrors fields of the Go type store.Config, which explains them.
struct EngineConfig {
  uint64_t block_cache_bytes = 256 * kMiB;
  uint64_t memtable_budget_bytes = 256 * kMiB;
  uint64_t background_threads = 4;
  uint64_t memtable_bytes = 16 * kMiB;
  uint64_t table_file_bytes = 8 * kMiB;
  uint64_t base_level_bytes = 32 * kMiB;
  std::chrono::seconds reclaim_within = std::chrono::hours(24);
  bool unlogged = false;
  bool charge_indexes = false;
  // Only tests set this one. On a node with one data tier, a pile is merged after so long without a write.
  std::chrono::milliseconds short_pause{100};
};

}  // namespace kaiso::storage
