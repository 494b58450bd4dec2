#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/engine.h"
#include "vlog/value_file.h"

namespace kaiso::storage {

class ValuePool;

// One value to be read, and then its result.
struct ValueRead {
  ValueRead(std::string_view its_key, Place its_place, std::shared_ptr<ValueFile> its_file)
      : key(its_key), place(its_place), file(std::move(its_file)) {}

  std::string_view key;
  Place place;
  std::shared_ptr<ValueFile> file;  // Null if the index names one that does not exist.

  Status status;
  std::string record;
  std::optional<TierIndex> tier;  // Empty if it was in memory.

  // On OK.
  std::string_view value() const { return std::string_view(record).substr(RecordBytes(key, {})); }
};

// Whether one read of a device should cover both.
inline bool AreNeighbours(const Place& a, const Place& b) {
  return a.file == b.file && std::max(a.offset, b.offset) <= std::min(a.end(), b.end()) + kPageBytes;
}

enum class ReadFor : uint8_t { kGet, kScan, kView };

// Reads and checks the values: from memory, from the nearest device that has them, or else Busy if that would wait.
// The thread must be in no ReadScope.
void ReadValues(ValuePool& pool, KeyspaceActivity& keyspace, std::span<ValueRead> reads, ReadFor purpose,
                Engine::Waiting waiting);

}  // namespace kaiso::storage
