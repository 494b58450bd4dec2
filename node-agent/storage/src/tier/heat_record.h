#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tier/stored_file.h"

namespace kaiso::storage {

// Carries the tables' heat over a restart, by their unique IDs. It does no I/O. Threading: any thread.
class HeatRecord {
 public:
  using Identified = std::vector<std::pair<std::shared_ptr<StoredFile>, std::string>>;

  // NotSupported for a newer format, and Corruption for anything else that it cannot read.
  Status Decode(std::string_view content);
  void Restore(StoredFile& table, const std::string& unique_id);
  void DropUnclaimed();
  // The hottest that fit, of these tables and those that are yet to be restored.
  std::string Encode(const Identified& tables, uint64_t most_bytes) const;

 private:
  // As it is stored.
  struct Entry {
    uint64_t owner = 0;
    double heat = 0;
    std::array<uint8_t, kHeatBuckets> shares{};  // In 255ths.
  };

  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Entry> unclaimed_;
};

}  // namespace kaiso::storage
