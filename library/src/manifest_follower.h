#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace kaiso::storage::library {

// Gets the number of a table, or with no level of a blob file, each time that the file is given a place.
using PlaceVisitor = std::function<void(uint64_t number, std::optional<int> level)>;

// Reads one record of a MANIFEST, of RocksDB or LevelDB, as far as it knows the fields.
void VisitEdit(std::string_view edit, const PlaceVisitor& visit);

// Learns each table's level as the engine records it, which needs no listener and no handle of the database.
// Levels only steer placement, so damage is left for the engine to judge. Threading: one thread at a time.
class ManifestFollower {
 public:
  ManifestFollower(System& system, std::string database) : system_(system), database_(std::move(database)) {}

  // Visits what is new since the last call, once that is durable.
  Status Follow(const PlaceVisitor& visit);
  // For when the database has been replaced.
  void Rewind();

 private:
  // Returns the bytes of its whole records.
  size_t VisitBlock(std::string_view block, const PlaceVisitor& visit);

  System& system_;
  const std::string database_;
  std::string name_;
  uint64_t offset_ = 0;
  std::string edit_;  // Its fragments so far.
};

}  // namespace kaiso::storage::library
