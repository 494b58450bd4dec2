#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plan/device_costs.h"
#include "plan/scheme.h"

// Which compactions Kaiso runs, or holds back, in RocksDB's place. It does no I/O.
namespace kaiso::storage {

struct TreeTable {
  std::string name;
  std::string first;  // Its keys, both inclusive.
  std::string last;
  uint64_t bytes = 0;
  double heat = 0;
  bool busy = false;  // It is being compacted.
};

// One instance's tables. Below L0, they are in key order.
using Tree = std::array<std::vector<TreeTable>, kLevels>;

// What the scheme and the tiers allow the instance. Its fast tier is that of L0.
struct Leeway {
  bool informed = false;
  bool deferred = false;
  bool staging = false;
  int last_fast_level = kLastLevel;
  uint64_t room_bytes = 0;  // For its tables on the fast tier.
  uint64_t memtable_bytes = 0;
  uint64_t usual_base_bytes = 0;
  DeviceCosts fast;
  DeviceCosts slow;
  uint64_t free_bytes = 0;  // Its part of what all tiers have left.
  double overwritten = 0;   // The share of its writes that do not outlive their memtable.
  bool sole_tier = false;   // The node has no other data tier, so reads of the pile may be slow.
  // RocksDB finds a level's compression by its distance from the first one in use, which a stage or short steps shift.
  bool compressed_alike = true;
  // Its part of the fast tier by its size among all instances. `room_bytes` swings with those that are being written.
  uint64_t lasting_room_bytes = 0;
};

// RocksDB's own trigger.
inline constexpr size_t kUsualPileFiles = 4;
inline constexpr size_t kMostPileFiles = 32;

// How far the upper levels may grow. All 0 leaves them to RocksDB.
struct TreeShape {
  // L0, the pile, is merged at either of these.
  uint64_t pile_bytes = 0;
  size_t pile_files = 0;
  uint64_t base_bytes = 0;  // RocksDB's max_bytes_for_level_base.
  int stage = 0;            // The last fast level, if it is to hold `base_bytes`.
  // There is a level between each two of the usual ones.
  bool short_steps = false;

  // RocksDB's max_bytes_for_level_multiplier. Two short steps are a little more than a usual one, which leaves the
  // fast tier room for its merges.
  double LevelRatio() const { return short_steps ? 3.5 : 10; }
  bool operator==(const TreeShape&) const = default;
};

// The shape in force stands while it is near the best one, since RocksDB writes a file at each change.
TreeShape ShapeFor(const Tree& tree, const Leeway& leeway, const TreeShape& in_force);

// What the pile has met since it was last merged.
struct PileLoad {
  // The reads, each counted once for every file of the pile but one.
  double probes = 0;
  double seeks = 0;
  bool resting = false;  // No write is coming, so there is nothing to gain by waiting.
};

struct Compaction {
  std::vector<std::string> inputs;  // RocksDB adds those that overlap them.
  int output_level = 0;
  std::vector<std::string> cuts;  // Keys at which a new table begins.
};

// Deferred and staging compaction: the pile's merge, once it is due.
std::optional<Compaction> PlanMerge(const Tree& tree, const Leeway& leeway, const TreeShape& shape, int base_level,
                                    const PileLoad& load);
// Informed compaction: a cold table of the last fast level, just before RocksDB would send a hot one down.
std::optional<Compaction> PlanShed(const Tree& tree, const Leeway& leeway, const TreeShape& shape);
// While RocksDB's own are held back: the table of the level furthest past its size that costs least to send down.
std::optional<Compaction> PlanCatchUp(const Tree& tree, const Leeway& leeway, const TreeShape& shape);

}  // namespace kaiso::storage
