// How the BlockKeeper divides the caches between blocks and whole copies.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "move/block_keeper.h"
#include "move/table_tail.h"
#include "tier/block_cache.h"

namespace kaiso::storage {
namespace {

constexpr uint64_t kBytesPerMemoryByte = 100;
// The counts' part of the memory.
constexpr uint64_t kBytesPerCell = 512;
constexpr uint64_t kLeastCells = 64 * kKiB;
// Counts halve after this many reads for each block that the cache can hold.
constexpr uint64_t kReadsPerHalving = 16;
constexpr uint64_t kMostTailShare = 4;

uint64_t Sum(const std::vector<uint64_t>& values) { return std::reduce(values.begin(), values.end()); }

}  // namespace

// One call of Divide.
class BlockKeeper::Division {
 public:
  Division(BlockKeeper& keeper, const Scheme& scheme, const TableList& tables, std::span<TableView> views,
           std::span<DeviceView> devices)
      : keeper_(keeper),
        tiers_(keeper.tiers_),
        cache_(tiers_.tables().blocks()),
        scheme_(scheme),
        tables_(tables),
        views_(views),
        devices_(devices),
        measured_(tables.size()),
        rules_(tables.size()),
        tail_rules_(tables.size()) {}

  void Run() {
    if (scheme_.block_cache) Measure();
    std::vector<DeviceIndex> fastest_first(devices_.size());
    std::iota(fastest_first.begin(), fastest_first.end(), 0);
    std::ranges::stable_sort(fastest_first, {}, [&](DeviceIndex index) { return devices_[index].tier; });
    for (const DeviceIndex index : fastest_first) {
      if (keeper_.most_block_bytes_[index] > 0) DivideDevice(index);
    }
    for (size_t index = 0; index < tables_.size(); ++index) {
      if (!tables_[index]->cacheable) continue;  // Its instance is not open, and what it has waits for that.
      tables_[index]->blocks->SetRules(std::move(rules_[index]), measured_[index].Pieces());
      tables_[index]->tail->SetRules(std::move(tail_rules_[index]));
    }
    cache_.Survey();
    CountShares();
  }

 private:
  bool MayCache(size_t index, DeviceIndex device) const {
    const TableView& view = views_[index];
    const TierIndex tier = devices_[device].tier;
    return tables_[index]->cacheable && view.devices[tier] == device && devices_[view.home].tier > tier &&
           keeper_.most_block_bytes_[device] > 0;
  }

  bool MayCacheAnywhere(size_t index) const {
    const TableView& view = views_[index];
    return std::ranges::any_of(view.devices.first(devices_[view.home].tier),
                               [&](DeviceIndex device) { return MayCache(index, device); });
  }

  void Measure() {
    std::vector<size_t> tracked;
    uint64_t tracked_bytes = 0;
    for (size_t index = 0; index < tables_.size(); ++index) {
      if (!MayCacheAnywhere(index)) continue;
      tracked.push_back(index);
      tracked_bytes += views_[index].bytes;
    }
    const uint64_t cache_bytes = Sum(keeper_.most_block_bytes_);
    const uint64_t cells = std::max(cache_bytes / kBytesPerCell, kLeastCells);
    int& shift = keeper_.cell_shift_;
    while (shift < kLeastCellShift || tracked_bytes >> shift > cells) ++shift;
    while (shift > kLeastCellShift && tracked_bytes >> shift < cells / 3) --shift;

    const bool halve = keeper_.reads_since_halving_ >= (cache_bytes >> shift) * kReadsPerHalving;
    if (halve) keeper_.reads_since_halving_ = 0;

    std::map<std::pair<KeyspaceId, int>, std::pair<double, double>> pairs_by_level;
    for (const size_t index : tracked) {
      const TableView& view = views_[index];
      BlockIndex& blocks = *tables_[index]->blocks;
      const int finer = tables_[index]->holds_values ? kFinerForValues : 0;
      measured_[index] = {.bytes = view.bytes,
                          .heat = view.heat,
                          .spread = blocks.Track(tables_[index]->size, shift - finer, halve),
                          .keyspace = view.keyspace,
                          .had_blocks = blocks.TakesBlocks(),
                          .unearned_heat = view.unearned_heat};
      auto& [pairs, even_pairs] = pairs_by_level[{view.keyspace, view.level}];
      pairs += measured_[index].spread.pairs;
      even_pairs += measured_[index].spread.even_pairs;
    }
    // A new table is taken to be like its level. Whether it has a copy must not count here, or making the copy
    // could move the price that chose it.
    for (const size_t index : tracked) {
      const TableView& view = views_[index];
      const auto [pairs, even_pairs] = pairs_by_level[{view.keyspace, view.level}];
      const Spread& own = measured_[index].spread;
      measured_[index].concentration =
          Concentration(own.pairs, own.even_pairs, std::max(Concentration(pairs, even_pairs, 1), 1.0));
    }
  }

  // Returns the room that the tails take. Each lies on the fastest device that has room for it.
  uint64_t PlaceTails(DeviceIndex device, BlockStore& store) {
    const TierIndex tier = devices_[device].tier;
    uint64_t total = 0;
    for (size_t index = 0; index < tables_.size(); ++index) {
      StoredFile& table = *tables_[index];
      const uint64_t weight = RoundUp(TailBytes(table), kLeastBlockWeight);
      if (weight == 0 || !MayCache(index, device) || !tail_rules_[index].empty()) continue;
      // A young table is likely to be compacted soon.
      if (views_[index].young && !table.tail->active()) continue;
      uint64_t& held = tail_bytes_[{views_[index].keyspace, tier}];
      const uint64_t most = scheme_.ShareOn(tier, views_[index].keyspace).max_bytes;
      if (total + weight > keeper_.most_block_bytes_[device] / kMostTailShare) continue;
      if (table.keyspace().table_bytes[tier] + held + weight > most) continue;
      total += weight;
      held += weight;
      tail_rules_[index].push_back({.store = &store, .tier = tier, .least_count = 0, .gain = 1});
      const bool distrusted = table.tail->owner() != 0 && cache_.IndexOf(table.tail->owner()) != table.tail;
      if (!distrusted && table.tail->census().bytes[tier] < TailBytes(table))
        keeper_.missing_tails_.push_back({index, &store});
    }
    return total;
  }

  // What its tables leave of each share, of which this device has its part.
  std::map<KeyspaceId, TierShare> SharesOn(DeviceIndex device, std::span<const size_t> members) {
    const TierIndex tier = devices_[device].tier;
    std::map<KeyspaceId, std::pair<uint64_t, uint64_t>> bytes_here_and_in_all;
    for (const size_t index : members) bytes_here_and_in_all[views_[index].keyspace].first += views_[index].bytes;
    for (size_t index = 0; index < tables_.size(); ++index) {
      if (MayCache(index, views_[index].devices[tier]))
        bytes_here_and_in_all[views_[index].keyspace].second += views_[index].bytes;
    }
    std::map<KeyspaceId, TierShare> shares;
    for (const auto& [id, bytes] : bytes_here_and_in_all) {
      const TierShare share = scheme_.ShareOn(tier, id);
      if (share == TierShare()) continue;
      const uint64_t held = tiers_.activity().Of(id).table_bytes[tier] + tail_bytes_[{id, tier}];
      const double part = static_cast<double>(bytes.first) / static_cast<double>(bytes.second);
      const auto left = [&](uint64_t bound) {
        return ShareOf(std::min(SubtractOrZero(bound, held), kMostCapacityBytes), part);
      };
      shares[id] = {left(share.min_bytes), left(share.max_bytes)};
    }
    return shares;
  }

  void DivideDevice(DeviceIndex index) {
    DeviceView& device = devices_[index];
    BlockStore& store = cache_.StoreOn(tiers_.DeviceAt(index));
    const uint64_t tails = scheme_.cache_indexes ? PlaceTails(index, store) : 0;
    std::vector<size_t> members;
    std::vector<SplitTable> candidates;
    for (size_t table = 0; scheme_.block_cache && table < tables_.size(); ++table) {
      const std::optional<DeviceIndex> cached = views_[table].cached;
      if (!MayCache(table, index) || (cached && devices_[*cached].tier < device.tier)) continue;
      members.push_back(table);
      candidates.push_back(measured_[table]);
      candidates.back().cached = cached == index;
    }
    // Every copy that the split counts on must fit, or the file cache would fill and evict them in turn for ever.
    const uint64_t reserved = tails + 2 * BlockStore::SegmentBytesFor(keeper_.most_block_bytes_[index]);
    const Split split = SplitCache(candidates, {.bytes = SubtractOrZero(keeper_.budgets_[index], reserved),
                                                .most_block_bytes = keeper_.most_block_bytes_[index] - tails,
                                                .shares = SharesOn(index, members)});
    for (size_t i = 0; i < members.size(); ++i) Follow(members[i], candidates[i], split.tables[i], store);

    // Blocks give way to the copies that have been chosen, so only their part of the budget is not free.
    if (tails + split.block_bytes == 0) return;
    device.cache_budget_bytes = SubtractOrZero(keeper_.budgets_[index], reserved + split.block_bytes);
  }

  void Follow(size_t index, const SplitTable& table, const Split::Choice& choice, BlockStore& store) {
    TableView& view = views_[index];
    const TierIndex tier = store.device.tier_index;
    if (choice.by_blocks) view.by_blocks.set(tier);
    if (choice.by_blocks && table.cached) {
      tiers_.tables().Evict(tables_[index]);
      DeviceView& device = devices_[*std::exchange(view.cached, std::nullopt)];
      device.cached_bytes = SubtractOrZero(device.cached_bytes, view.bytes);
    }
    KeyspaceActivity& keyspace = tables_[index]->keyspace();
    const uint64_t most = scheme_.ShareOn(tier, view.keyspace).max_bytes;
    const bool copied = table.cached && !choice.by_blocks;
    rules_[index].push_back({
        .store = &store,
        .tier = tier,
        .least_count = choice.least_count,
        .gain = table.Gain(0),
        .gain_per_read = table.Gain(1) - table.Gain(0),
        .share_room = most == UINT64_MAX ? nullptr : &keyspace.block_room[tier],
        .shielded = keyspace.shielded[tier],
        .crowded = copied || (most != UINT64_MAX && std::cmp_less(keyspace.block_room[tier].load(), most / 8)),
    });
    measured_[index].taken_count = std::min(measured_[index].taken_count, choice.least_count);
  }

  void CountShares() {
    std::map<KeyspaceActivity*, std::array<uint64_t, kMaxTiers>> held;
    for (size_t index = 0; index < tables_.size(); ++index) {
      TableView& view = views_[index];
      const BlockIndex::Census blocks = tables_[index]->blocks->census();
      const BlockIndex::Census tail = tables_[index]->tail->census();
      std::array<uint64_t, kMaxTiers>& bytes = held[&tables_[index]->keyspace()];
      for (TierIndex tier = 0; tier < kMaxTiers; ++tier) {
        view.block_bytes[tier] = blocks.bytes[tier] + tail.bytes[tier];
        bytes[tier] += view.block_bytes[tier];
      }
      if (view.cached) bytes[devices_[*view.cached].tier] += view.bytes;
    }
    for (const auto& [keyspace, bytes] : held) {
      for (TierIndex tier = 0; tier < scheme_.tiers.size(); ++tier) {
        const uint64_t most = std::min(scheme_.ShareOn(tier, keyspace->id).max_bytes, kMostCapacityBytes);
        keyspace->block_room[tier] = static_cast<int64_t>(most - bytes[tier]) - keyspace->table_bytes[tier];
      }
    }
  }

  BlockKeeper& keeper_;
  TierSet& tiers_;
  BlockCache& cache_;
  const Scheme& scheme_;
  const TableList& tables_;
  const std::span<TableView> views_;
  const std::span<DeviceView> devices_;
  // These three are by table.
  std::vector<SplitTable> measured_;
  std::vector<std::vector<BlockRule>> rules_;
  std::vector<std::vector<BlockRule>> tail_rules_;
  std::map<std::pair<KeyspaceId, TierIndex>, uint64_t> tail_bytes_;
};

void BlockKeeper::Divide(const Scheme& scheme, const TableList& tables, std::span<TableView> views,
                         std::span<DeviceView> devices) {
  BlockCache& cache = tiers_.tables().blocks();
  const bool on = scheme.block_cache || scheme.cache_indexes;
  const bool was_on = Sum(budgets_) > 0;
  budgets_.clear();
  missing_tails_.clear();
  if (!on && !was_on && std::ranges::all_of(cache.Stores(), &BlockStore::empty)) return;

  for (DeviceIndex index = 0; index < devices.size(); ++index) {
    DeviceView& device = devices[index];
    const uint64_t room = std::max<int64_t>(device.cache_room_bytes, 0);
    const bool open = on && device.works && !device.leaving && device.tier < tiers_.LastDataTier();
    budgets_.push_back(open ? std::min(device.cache_budget_bytes, room) : 0);
    if (const BlockStore* store = cache.FindStore(tiers_.DeviceAt(index)))
      device.cached_bytes = SubtractOrZero(device.cached_bytes, store->bytes());
  }
  const double allowed = static_cast<double>(cache.most_memory_bytes * kBytesPerMemoryByte) /
                         static_cast<double>(std::max<uint64_t>(Sum(budgets_), 1));
  most_block_bytes_.clear();
  for (const uint64_t budget : budgets_) most_block_bytes_.push_back(ShareOf(budget, std::min(allowed, 1.0)));
  Division(*this, scheme, tables, views, devices).Run();
}

}  // namespace kaiso::storage
