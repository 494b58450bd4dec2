#include "fs/heat_inheritance.h"

#include <algorithm>
#include <utility>

#include "plan/move_round.h"

namespace kaiso::storage {

// RocksDB names the inputs of only some compactions. A neighbour taken for one brings its bytes along with its heat,
// so the density stays right.
void InheritHeat(const Folder& folder, const CompactionUnderway& compaction, StoredFile& output) {
  const KeyBounds* bounds = output.ranges.bounds();
  if (bounds == nullptr) return;
  auto merged = folder.Files();
  std::erase_if(merged, [&](const auto& entry) {
    const StoredFile& file = *entry.second;
    return file.created >= compaction.began || file.level < compaction.input_level ||
           file.level > compaction.output_level;
  });

  double heat = 0;
  double handed_down = 0;
  std::string_view first = bounds->keys.front();
  std::string_view end = bounds->keys.back();
  for (const auto& [name, table] : merged) {
    if (!table->ranges.Overlaps(bounds->keys.front(), bounds->keys.back())) continue;
    heat += table->heat;
    handed_down += table->inherited_heat;
    first = std::min<std::string_view>(first, table->ranges.bounds()->keys.front());
    end = std::max<std::string_view>(end, table->ranges.bounds()->keys.back());
  }
  if (heat < 1) return;
  // A wide table's heat is shared by all that lies beneath it.
  std::vector<HeatBucket> inputs;
  for (const auto& [name, table] : merged) {
    if (table->ranges.Overlaps(first, end)) table->ranges.AppendBuckets(table->size, table->heat, &inputs);
  }
  const HeatMap map(std::move(inputs));

  RangeHeat::Shares shares{};
  double density = 0;
  const size_t buckets = bounds->keys.size() - 1;
  for (size_t index = 0; index < buckets; ++index) {
    shares[index] = static_cast<float>(map.DensityAt(bounds->keys[index]));
    density += shares[index];
  }
  if (density <= 0) return;
  for (float& share : shares) share /= static_cast<float>(density);
  output.ranges.SetShares(shares);
  const double inherited = density / static_cast<double>(buckets) * static_cast<double>(output.size);
  output.inherited_heat = inherited;
  output.unearned_heat = inherited * std::min(handed_down / heat, 1.0);
  output.heat = inherited;
  ++folder.tiers().activity().heirs;
  if (EarnsCopy(inherited - output.unearned_heat, output.size)) folder.tiers().tables().CallMover();
}

}  // namespace kaiso::storage
