#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "plan/heat_map.h"

namespace kaiso::storage {

inline constexpr size_t kHeatBuckets = 16;

// A table's keys at even steps through its bytes.
struct KeyBounds {
  int shift = 0;                  // A step is 2 to this power.
  std::vector<std::string> keys;  // The first of each step, and then one past the last. Empty if not known.
};

// How one table's heat is spread over its keys. Threading: any thread.
class RangeHeat {
 public:
  using Shares = std::array<float, kHeatBuckets>;  // All 0 stands for even.

  // Only the first call counts.
  void SetBounds(KeyBounds bounds);
  // Or null. They never change once they are there.
  const KeyBounds* bounds() const { return known_ ? &bounds_ : nullptr; }
  bool Overlaps(std::string_view first, std::string_view end) const {
    return known_ && bounds_.keys.front() < end && first < bounds_.keys.back();
  }

  void CountRead(uint64_t offset) {
    if (!known_) return;
    recent_[std::min<uint64_t>(offset >> bounds_.shift, bounds_.keys.size() - 2)].fetch_add(1,
                                                                                            std::memory_order_relaxed);
  }
  // Weighs the reads since the last call against what is left of the table's earlier heat.
  void Age(double earlier_heat);

  Shares shares() const;
  void SetShares(const Shares& shares);
  // Divides the table's bytes and heat. The keys last as long as this does.
  void AppendBuckets(uint64_t bytes, double heat, std::vector<HeatBucket>* buckets) const;

 private:
  std::atomic<bool> known_ = false;
  KeyBounds bounds_;
  std::array<std::atomic<uint32_t>, kHeatBuckets> recent_{};
  mutable std::mutex mutex_;
  Shares shares_{};
};

}  // namespace kaiso::storage
