#include "tier/range_heat.h"

#include <numeric>
#include <utility>

#include "base/units.h"

namespace kaiso::storage {

void RangeHeat::SetBounds(KeyBounds bounds) {
  std::scoped_lock lock(mutex_);
  if (known_ || bounds.keys.size() < 2) return;
  bounds_ = std::move(bounds);
  known_ = true;
}

void RangeHeat::Age(double earlier_heat) {
  std::scoped_lock lock(mutex_);
  std::array<double, kHeatBuckets> heats{};
  for (size_t bucket = 0; bucket < kHeatBuckets; ++bucket) {
    heats[bucket] = shares_[bucket] * earlier_heat + recent_[bucket].exchange(0, std::memory_order_relaxed);
  }
  const double total = std::reduce(heats.begin(), heats.end());
  if (total <= 0) return;
  std::ranges::transform(heats, shares_.begin(), [&](double heat) { return static_cast<float>(heat / total); });
}

RangeHeat::Shares RangeHeat::shares() const {
  std::scoped_lock lock(mutex_);
  return shares_;
}

void RangeHeat::SetShares(const Shares& shares) {
  std::scoped_lock lock(mutex_);
  shares_ = shares;
}

void RangeHeat::AppendBuckets(uint64_t bytes, double heat, std::vector<HeatBucket>* buckets) const {
  if (!known_) return;
  const Shares spread = shares();
  const double total = std::reduce(spread.begin(), spread.end(), 0.0);
  const std::vector<std::string>& keys = bounds_.keys;
  const uint64_t step = uint64_t{1} << bounds_.shift;
  HeatBucket bucket{.first = keys.front()};
  for (size_t index = 0; index + 1 < keys.size(); ++index) {
    const uint64_t own = index + 2 == keys.size() ? SubtractOrZero(bytes, index * step) : step;
    bucket.bytes += own;
    bucket.heat += heat * (total > 0 ? spread[index] / total : static_cast<double>(own) / static_cast<double>(bytes));
    bucket.end = keys[index + 1];
    // A large value spans steps, which then share a key.
    if (bucket.first < bucket.end) buckets->push_back(std::exchange(bucket, {.first = bucket.end}));
  }
}

}  // namespace kaiso::storage
