#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "engine/records.h"

namespace kaiso::storage {

// Learns how many bytes an instance's scans visit for each entry that their limits allow. That covers both the size of
// entries, and ranges that end long before their limits. Threading: any thread; a lost update does no harm.
class ScanLengths {
 public:
  uint64_t Expect(const Range& range) const {
    if (!IsUsers(range)) return 0;
    const double bytes = bytes_per_entry_.load(std::memory_order_relaxed) * static_cast<double>(range.most_entries);
    return std::min<uint64_t>(static_cast<uint64_t>(bytes), range.most_bytes);
  }

  void Learn(const Range& range, uint64_t visited_bytes) {
    if (!IsUsers(range)) return;
    const double seen = static_cast<double>(visited_bytes) / static_cast<double>(range.most_entries);
    const double before = bytes_per_entry_.load(std::memory_order_relaxed);
    bytes_per_entry_.store(before + (seen - before) * kWeight, std::memory_order_relaxed);
  }

 private:
  static constexpr double kWeight = 0.125;

  static bool IsUsers(const Range& range) {
    return range.space == KeySpace::kData && range.most_entries > 0 && range.most_entries <= UINT32_MAX;
  }

  std::atomic<double> bytes_per_entry_ = 0;
};

}  // namespace kaiso::storage
