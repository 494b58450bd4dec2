#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "base/units.h"
#include "engine/records.h"

namespace kaiso::storage {

// Learns how many bytes an instance's scans visit for each entry that their limits allow. That covers both the size of
// entries, and ranges that end long before their limits. Threading: any thread; a lost update does no harm.
class ScanLengths {
 public:
  uint64_t Expect(const Range& range) const {
    if (!IsUsers(range)) return 0;
    const double each = bytes_per_entry_[ClassOf(range)].load(std::memory_order_relaxed);
    return static_cast<uint64_t>(each * static_cast<double>(range.most_entries));
  }

  // Guessing short costs less than guessing long, so the guess falls at once, and rises by doubling.
  void Learn(const Range& range, uint64_t visited_bytes) {
    if (!IsUsers(range)) return;
    const uint64_t next = std::min(visited_bytes, std::max(2 * Expect(range), kPageBytes));
    const double each = static_cast<double>(next) / static_cast<double>(range.most_entries);
    bytes_per_entry_[ClassOf(range)].store(each, std::memory_order_relaxed);
  }

 private:
  static constexpr int kLimitBits = 16;

  // Scans with limits of unlike size have unlike purposes.
  static size_t ClassOf(const Range& range) { return std::bit_width(range.most_entries) - 1; }

  static bool IsUsers(const Range& range) { return range.space == KeySpace::kData && ClassOf(range) < kLimitBits; }

  std::array<std::atomic<double>, kLimitBits> bytes_per_entry_{};
};

}  // namespace kaiso::storage
