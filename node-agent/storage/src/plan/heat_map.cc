#include "plan/heat_map.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace kaiso::storage {

HeatMap::HeatMap(std::vector<HeatBucket> buckets) : buckets_(std::move(buckets)), bytes_before_{0} {
  std::ranges::sort(buckets_, {}, &HeatBucket::first);
  for (const HeatBucket& bucket : buckets_) bytes_before_.push_back(bytes_before_.back() + bucket.bytes);
  const auto position = [&](std::string_view key) {
    return bytes_before_[std::ranges::lower_bound(buckets_, key, {}, &HeatBucket::first) - buckets_.begin()];
  };
  for (const HeatBucket& bucket : buckets_) {
    spans_.push_back(std::max({position(bucket.end) - position(bucket.first), bucket.bytes, uint64_t{1}}));
  }
}

double HeatMap::DensityAt(std::string_view key) const {
  double density = 0;
  for (size_t index = 0; index < buckets_.size() && buckets_[index].first <= key; ++index) {
    if (key < buckets_[index].end) density += buckets_[index].heat / static_cast<double>(spans_[index]);
  }
  return density;
}

std::vector<uint32_t> HeatMap::Outline(size_t parts) const {
  const double part_bytes = static_cast<double>(bytes_before_.back()) / static_cast<double>(parts);
  std::vector<double> heats(parts);
  for (size_t index = 0; index < buckets_.size() && part_bytes > 0; ++index) {
    const double from = static_cast<double>(bytes_before_[index]) / part_bytes;
    const double width = static_cast<double>(spans_[index]) / part_bytes;
    for (auto part = static_cast<size_t>(from); part < parts && static_cast<double>(part) < from + width; ++part) {
      const auto start = static_cast<double>(part);
      heats[part] += buckets_[index].heat * (std::min(start + 1, from + width) - std::max(start, from)) / width;
    }
  }
  const double total = std::reduce(heats.begin(), heats.end());
  if (total < 1) return {};
  std::vector<uint32_t> outline;
  outline.reserve(parts);
  for (const double heat : heats) outline.push_back(static_cast<uint32_t>(std::lround(1000 * heat / total)));
  return outline;
}

}  // namespace kaiso::storage
