#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "plan/scheme.h"

namespace kaiso::storage {

// These mirror LevelWorkload, KeyspaceWorkload and WorkloadReport in storage.proto.

struct LevelWorkload {
  uint64_t bytes = 0;
  double writers = 0;
  double written_bytes_per_second = 0;
  double reads_per_second = 0;
  std::vector<double> read_shares;
  std::vector<double> block_shares;
};

struct KeyspaceWorkload {
  KeyspaceId id = 0;
  double reads_per_second = 0;
  double writes_per_second = 0;
  std::array<LevelWorkload, kLevels> levels{};
  uint64_t logical_bytes = 0;
  std::vector<uint64_t> table_bytes;
  std::vector<uint64_t> cache_bytes;
  std::vector<uint32_t> range_heat;
};

struct Workload {
  double reads_per_second = 0;
  double writes_per_second = 0;
  double log_writers = 0;
  std::array<LevelWorkload, kLevels> levels{};
  std::vector<KeyspaceWorkload> keyspaces;
  double readers = 0;
  double callers = 0;
  double busy_cores = 0;
  double log_bytes_per_second = 0;
  double log_appends_per_second = 0;
};

struct FileHeat {
  uint64_t bytes = 0;
  double heat = 0;
};

// LevelWorkload's read_shares, of files in any order, which it sorts.
std::vector<double> ReadShares(std::span<FileHeat> files);

}  // namespace kaiso::storage
