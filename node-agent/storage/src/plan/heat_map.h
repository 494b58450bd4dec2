#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// Heat along the keys, pieced together from tables that may overlap. It does no I/O.
namespace kaiso::storage {

// The keys [first, end) of one table.
struct HeatBucket {
  std::string_view first;
  std::string_view end;
  uint64_t bytes = 0;
  double heat = 0;
};

class HeatMap {
 public:
  // The keys must outlive the map.
  explicit HeatMap(std::vector<HeatBucket> buckets);

  // The heat for each byte that a merge of the tables would have at this key.
  double DensityAt(std::string_view key) const;
  // The heat's thousandths on each of so many parts of equal size, in key order. Empty if there is next to none.
  std::vector<uint32_t> Outline(size_t parts) const;

 private:
  std::vector<HeatBucket> buckets_;     // By first key.
  std::vector<uint64_t> bytes_before_;  // Of each bucket, and last of all.
  std::vector<uint64_t> spans_;         // The bytes of all tables among each bucket's keys.
};

}  // namespace kaiso::storage
