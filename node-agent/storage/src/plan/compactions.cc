#include "plan/compactions.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "plan/move_round.h"

namespace kaiso::storage {
namespace {

constexpr uint64_t kRoomPerPile = 6;
// Its level takes twice as much, and a merge rewrites all of both at once.
constexpr uint64_t kRoomPerUnstagedPile = 8;
// A pile that has had to wait, the output of its merge and the next flushes lie side by side for a while.
constexpr double kPilesAtOnce = 2.5;
constexpr uint64_t kPiecesOfStage = 16;
// Each pile rewrites the stage, which costs more than a smaller gain in size would save.
constexpr double kLeastGrowth = 1.5;
// Acting before RocksDB keeps the level smaller, and so costs writes that the prices leave out.
constexpr double kGainToShed = 4;
constexpr double kOverwrittenToEnter = 0.2;
constexpr double kOverwrittenToStay = 0.1;
constexpr double kFitToStay = 0.8;
constexpr double kNear = 0.12;
// A get asks each file's filter, which is in memory and is wrong once in a hundred times.
constexpr double kProbeSeconds = 0.3e-6;
constexpr double kFalsePositives = 0.01;

uint64_t BytesOf(std::span<const TreeTable> tables) {
  uint64_t bytes = 0;
  for (const TreeTable& table : tables) bytes += table.bytes;
  return bytes;
}

// The size that RocksDB derives for a level from the largest. A level's target is the greater of this and the base
// size, and a level is emptied into the next once that one's is within the base size.
uint64_t NaturalBytes(const Tree& tree, const TreeShape& shape, int level) {
  uint64_t largest = 0;
  for (int each = 1; each < kLevels; ++each) largest = std::max(largest, BytesOf(tree[each]));
  return ShareOf(largest, std::pow(shape.LevelRatio(), level - kLastLevel));
}

size_t PileFiles(uint64_t pile_bytes, const Leeway& leeway) {
  return std::clamp<size_t>(RoundUp(pile_bytes / leeway.memtable_bytes, kUsualPileFiles), kUsualPileFiles,
                            kMostPileFiles);
}

// The base sizes that keep the last fast level as the first one in use.
std::pair<uint64_t, uint64_t> BaseLimits(const Tree& tree, const TreeShape& shape, int last_fast) {
  return {NaturalBytes(tree, shape, last_fast),
          last_fast == kLastLevel ? UINT64_MAX : ShareOf(NaturalBytes(tree, shape, last_fast + 1), 1 - kNear)};
}

// RocksDB lets each level in use grow to the base size. So that is set to just keep a very small one out of use.
TreeShape ShortSteps(const Tree& tree, const Leeway& leeway) {
  TreeShape shape{.short_steps = true};
  int first = 1;
  while (first < kLastLevel && NaturalBytes(tree, shape, first) < leeway.usual_base_bytes / 2) ++first;
  shape.base_bytes = ShareOf(NaturalBytes(tree, shape, first), 1 + 2 * kNear);
  return shape;
}

TreeShape BestShape(const Tree& tree, const Leeway& leeway, bool short_steps) {
  const TreeShape shape = short_steps ? ShortSteps(tree, leeway) : TreeShape();
  const int last_fast = leeway.last_fast_level;
  const auto [least_base, most_base] = BaseLimits(tree, shape, last_fast);
  const size_t most_files = leeway.sole_tier ? kMostPileFiles / 2 : kMostPileFiles;
  const uint64_t most_pile = leeway.deferred ? most_files * leeway.memtable_bytes : 0;
  if (leeway.staging && last_fast >= 2 && last_fast < kLastLevel) {
    const uint64_t pile =
        std::max(std::min({leeway.room_bytes / kRoomPerPile, most_pile, most_base / 2}), leeway.usual_base_bytes);
    const uint64_t stage = std::min(SubtractOrZero(leeway.room_bytes, ShareOf(pile, kPilesAtOnce)), most_base);
    if (stage >= std::max(ShareOf(least_base, kLeastGrowth), 2 * pile))
      return {pile, PileFiles(pile, leeway), stage, last_fast, short_steps};
  }
  uint64_t spare = leeway.room_bytes;
  for (int level = 1; level <= last_fast; ++level) spare = SubtractOrZero(spare, NaturalBytes(tree, shape, level));
  const uint64_t pile = std::min({spare / kRoomPerUnstagedPile, most_pile, most_base / 2});
  // RocksDB merges a pile that reaches the base size.
  return pile > leeway.usual_base_bytes ? TreeShape{pile, PileFiles(pile, leeway), 2 * pile, 0, short_steps} : shape;
}

// Among many reads, short steps pay only if the levels that they enlarge are read from the fast tier. Ending them costs
// a merge with all of the last level, so that does not go by the room of the moment.
bool HoldsShortSteps(const Tree& tree, const Leeway& leeway, bool has_them) {
  if (!leeway.deferred || !leeway.compressed_alike || leeway.last_fast_level != kLastLevel - 1) return false;
  uint64_t needed = 0;
  for (int level = 1; level < kLastLevel; ++level) {
    const uint64_t bytes = NaturalBytes(tree, {.short_steps = true}, level);
    if (bytes >= leeway.usual_base_bytes / 2) needed += bytes;
  }
  if (has_them) return ShareOf(needed, kFitToStay) <= leeway.lasting_room_bytes;
  return needed <= std::min(leeway.room_bytes, leeway.lasting_room_bytes);
}

// Overwritten values then die in a level a third of the last one's size, which is rewritten far less often. That takes
// a third more room and gives a scan more to read, so it is for skewed writes that are not staged.
bool WantsShortSteps(const Tree& tree, const Leeway& leeway, bool has_them) {
  const uint64_t last = BytesOf(tree[kLastLevel]);
  if (leeway.last_fast_level == kLastLevel) return false;
  if (!leeway.staging && !HoldsShortSteps(tree, leeway, has_them)) return false;
  if (has_them) return leeway.overwritten >= kOverwrittenToStay && leeway.free_bytes >= last / 4;
  return leeway.overwritten >= kOverwrittenToEnter && leeway.free_bytes >= last &&
         NaturalBytes(tree, {}, kLastLevel - 1) >= leeway.usual_base_bytes &&
         BestShape(tree, leeway, /*short_steps=*/false).stage == 0;
}

bool Near(uint64_t a, uint64_t b) { return std::max(a, b) - std::min(a, b) <= ShareOf(std::max(a, b), kNear); }

bool ReadsHavePaid(const Tree& tree, const Leeway& leeway, int base_level, const PileLoad& load) {
  if (!leeway.staging && !leeway.sole_tier) return false;
  double merging = 0;
  for (int level = 0; level <= (leeway.sole_tier ? base_level : leeway.last_fast_level); ++level) {
    for (const TreeTable& table : tree[level]) merging += SecondsToRewrite(table.bytes, leeway.fast, leeway.fast);
  }
  return load.probes * kProbeSeconds + SecondsToRead(load.probes * kFalsePositives + load.seeks, leeway.fast) > merging;
}

// The keys that divide a level into pieces of at least this size, between its tables.
std::vector<std::string> Pieces(std::span<const TreeTable> level, uint64_t piece_bytes) {
  std::vector<std::string> cuts;
  uint64_t bytes = 0;
  for (const TreeTable& table : level) {
    if (bytes >= piece_bytes) {
      cuts.push_back(table.first);
      bytes = 0;
    }
    bytes += table.bytes;
  }
  return cuts;
}

// Whether the last pile is in the stage, and the stage back within its size. RocksDB sees to both.
bool HasTakenIn(const Tree& tree, const TreeShape& shape) {
  const auto empty = [](const std::vector<TreeTable>& level) { return level.empty(); };
  return std::ranges::all_of(std::span(tree).subspan(1, shape.stage - 1), empty) &&
         BytesOf(tree[shape.stage]) <= std::max(shape.base_bytes, NaturalBytes(tree, shape, shape.stage));
}

// What the next merge of the pile will bring to the last fast level.
uint64_t BytesOnTheirWay(const Tree& tree, const Leeway& leeway, const TreeShape& shape) {
  uint64_t bytes = BytesOf(tree[0]) + leeway.memtable_bytes;
  const uint64_t kept = std::max(shape.base_bytes, leeway.usual_base_bytes);
  for (int level = 1; level < leeway.last_fast_level; ++level) {
    bytes +=
        SubtractOrZero(BytesOf(tree[level]), shape.stage != 0 ? 0 : std::max(kept, NaturalBytes(tree, shape, level)));
  }
  return bytes;
}

std::span<const TreeTable> Beneath(const TreeTable& table, std::span<const TreeTable> next_level) {
  return {std::ranges::lower_bound(next_level, table.first, {}, &TreeTable::last),
          std::ranges::upper_bound(next_level, table.last, {}, &TreeTable::first)};
}

}  // namespace

TreeShape ShapeFor(const Tree& tree, const Leeway& leeway, const TreeShape& in_force) {
  const TreeShape best = BestShape(tree, leeway, WantsShortSteps(tree, leeway, in_force.short_steps));
  const bool stands = best.stage == in_force.stage && best.short_steps == in_force.short_steps &&
                      Near(best.base_bytes, in_force.base_bytes) && Near(best.pile_bytes, in_force.pile_bytes) &&
                      (best.stage == 0 || in_force.base_bytes >= NaturalBytes(tree, best, best.stage));
  return stands ? in_force : best;
}

std::optional<Compaction> PlanMerge(const Tree& tree, const Leeway& leeway, const TreeShape& shape, int base_level,
                                    const PileLoad& load) {
  const std::vector<TreeTable>& pile = tree[0];
  if (shape.pile_files == 0 || pile.size() < 2) return std::nullopt;
  // A flush is a little smaller than its memtable.
  const auto reaches = [&](uint64_t bytes, size_t files) {
    return pile.size() >= files || BytesOf(pile) + leeway.memtable_bytes / 2 >= bytes;
  };
  const bool due = reaches(shape.pile_bytes, shape.pile_files) ||
                   (load.resting && reaches(leeway.usual_base_bytes, kUsualPileFiles)) ||
                   ReadsHavePaid(tree, leeway, base_level, load);
  if (!due) return std::nullopt;
  // A merge straight into the stage would need its size again. From the level above, RocksDB takes it in pieces.
  Compaction merge{.output_level = shape.stage == 0 ? base_level : shape.stage - 1};
  for (int level = 0; level <= merge.output_level; ++level) {
    if (std::ranges::any_of(tree[level], &TreeTable::busy)) return std::nullopt;
  }
  if (shape.stage != 0 && !HasTakenIn(tree, shape)) return std::nullopt;
  for (const TreeTable& table : pile) merge.inputs.push_back(table.name);
  if (shape.stage != 0) merge.cuts = Pieces(tree[shape.stage], shape.base_bytes / kPiecesOfStage);
  return merge;
}

std::optional<Compaction> PlanShed(const Tree& tree, const Leeway& leeway, const TreeShape& shape) {
  const int level = leeway.last_fast_level;
  if (!leeway.informed || level < 1 || level == kLastLevel) return std::nullopt;
  struct Offer {
    const TreeTable* table;
    double overlap;  // These three are for each byte that would leave.
    double heat;
    double seconds;
  };
  std::vector<Offer> offers;
  uint64_t staying = 0;
  for (const TreeTable& table : tree[level]) {
    staying += table.busy ? 0 : table.bytes;
    const std::span<const TreeTable> beneath = Beneath(table, tree[level + 1]);
    if (table.busy || std::ranges::any_of(beneath, &TreeTable::busy)) continue;
    const auto bytes = static_cast<double>(std::max<uint64_t>(table.bytes, 1));
    // The rewrite counts too, or a cold range would be sent down again and again for the sake of a few keys.
    const double seconds = SecondsToRead(table.heat, leeway.slow) +
                           SecondsToRewrite(table.bytes + BytesOf(beneath), leeway.slow, leeway.slow);
    offers.push_back({&table, static_cast<double>(BytesOf(beneath)) / bytes, table.heat / bytes, seconds / bytes});
  }
  const uint64_t target = std::max({NaturalBytes(tree, shape, level), shape.base_bytes, leeway.usual_base_bytes});
  if (offers.empty() || staying + BytesOnTheirWay(tree, leeway, shape) < target) return std::nullopt;
  const Offer theirs = std::ranges::min(offers, {}, &Offer::overlap);
  const Offer ours = std::ranges::min(offers, {}, &Offer::seconds);
  if (theirs.table->heat < kLeastHeat || ours.seconds * kGainToShed > theirs.seconds) return std::nullopt;
  return Compaction{{ours.table->name}, level + 1};
}

std::optional<Compaction> PlanCatchUp(const Tree& tree, const Leeway& leeway, const TreeShape& shape) {
  int level = 0;
  double most_excess = 1;
  for (int each = 1; each < kLastLevel; ++each) {
    const uint64_t target = std::max({NaturalBytes(tree, shape, each), shape.base_bytes, leeway.usual_base_bytes});
    const double excess = static_cast<double>(BytesOf(tree[each])) / static_cast<double>(target);
    if (excess > most_excess) std::tie(level, most_excess) = std::tie(each, excess);
  }
  if (level == 0) return std::nullopt;
  std::optional<Compaction> best;
  double least_overlap = 0;
  for (const TreeTable& table : tree[level]) {
    const std::span<const TreeTable> beneath = Beneath(table, tree[level + 1]);
    if (table.busy || std::ranges::any_of(beneath, &TreeTable::busy)) continue;
    const double overlap = static_cast<double>(BytesOf(beneath)) / static_cast<double>(table.bytes + 1);
    if (best && overlap >= least_overlap) continue;
    best = {{table.name}, level + 1};
    least_overlap = overlap;
  }
  return best;
}

}  // namespace kaiso::storage
