#pragma once

#include "tier/stored_file.h"

// The part of a table that holds its index and its filter.
namespace kaiso::storage {

// RocksDB reads a tail from the start of its first page.
inline uint64_t TailStart(const StoredFile& table) { return RoundDown(table.tail_offset, kPageBytes); }

inline uint64_t TailBytes(const StoredFile& table) {
  const bool addressable = table.tail_offset > 0 && table.size <= UINT32_MAX;
  return addressable ? SubtractOrZero(table.size, TailStart(table)) : 0;
}

}  // namespace kaiso::storage
