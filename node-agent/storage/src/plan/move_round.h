#pragma once

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "plan/moves.h"
#include "plan/shares.h"

namespace kaiso::storage {

// One call of PlanMoves: the node as it will be after the moves so far.
class MoveRound {
 public:
  MoveRound(const Scheme& scheme, std::vector<DeviceView> devices, std::span<const TableView> tables);
  std::vector<Move> Plan();

 private:
  static int64_t Bytes(const TableView& table) { return static_cast<int64_t>(table.bytes); }
  static double Density(const TableView& table) {
    return table.heat / static_cast<double>(std::max<uint64_t>(table.bytes, 1));
  }
  static std::pair<int, double> DeepAndColdFirst(const TableView& table) {
    return {table.level == kUnknownLevel ? -kLevels : -table.level, Density(table)};
  }

  // A young table has had no time to show its heat, and would soon be written again.
  std::tuple<bool, int, double, int> FirstToShed(const TableView& table) const {
    const auto [depth, density] = DeepAndColdFirst(table);
    const bool by_heat = scheme_.informed_compaction && !table.young && table.level != 0;
    return {!by_heat, by_heat ? 0 : depth, density, depth};
  }

  TierIndex HomeTier(const TableView& table) const { return devices_[table.home].tier; }
  TierIndex ServingTier(const TableView& table) const { return devices_[table.cached.value_or(table.home)].tier; }
  TierIndex WantedTier(const TableView& table) const {
    if (table.pinned_to) return *table.pinned_to;
    return table.level == kUnknownLevel ? HomeTier(table) : scheme_.TierOf(table.keyspace, table.level);
  }
  Shares::Held Held(const TableView& table, TierIndex tier) const { return shares_.Of(table.keyspace, tier); }
  bool Full() const { return copies_ == kMaxCopiesPerRound; }
  int64_t Mark(const DeviceView& device, double TierScheme::* mark = &TierScheme::migrate_below_free) const {
    return static_cast<int64_t>(ShareOf(device.capacity_bytes, scheme_.tiers[device.tier].*mark));
  }

  // The tables that have no move yet and pass the filter, in rising order of the key.
  template <typename Filter, typename Key>
  std::vector<size_t> Select(Filter filter, Key key) const {
    std::vector<size_t> selected;
    for (size_t index = 0; index < tables_.size(); ++index) {
      if (!moving_[index] && filter(tables_[index])) selected.push_back(index);
    }
    std::ranges::stable_sort(selected, {}, [&](size_t index) { return key(tables_[index]); });
    return selected;
  }

  void Add(const Move& move);
  std::optional<DeviceIndex> FindRoom(const TableView& table, TierIndex first, TierIndex end, int marks) const;
  std::optional<DeviceIndex> FindRoomBelow(const TableView& table) const;
  bool MakeWay(const TableView& table, DeviceIndex index, int64_t bytes);

  void RelievePressure(DeviceIndex index);
  void Evacuate();
  void Trim();
  void Demote();
  void Promote();

  std::optional<std::vector<size_t>> PaidSwap(const TableView& table, DeviceIndex index) const;
  void Reverse();

  double MissingHeat(TierIndex tier) const;
  int64_t CacheExcess(const DeviceView& device) const;
  bool MakeRoomForCopy(const TableView& table, DeviceIndex index, std::span<const size_t> coldest);
  void PlanCache(DeviceIndex index);

  const Scheme& scheme_;
  std::vector<DeviceView> devices_;
  const std::span<const TableView> tables_;
  std::vector<bool> moving_;
  Shares shares_;
  TierIndex last_tier_ = 0;
  size_t copies_ = 0;
  std::vector<Move> moves_;
};

// A table that has been read less is worth no copy.
inline constexpr double kLeastHeat = 8;
// A file replaces cached ones only if it is clearly hotter.
inline constexpr double kReplaceFactor = 1.5;

// A copy costs about one slow read for each 128 KiB, so a file must earn that many reads first.
inline bool EarnsCopy(double heat, uint64_t bytes) {
  return heat >= std::max(kLeastHeat, static_cast<double>(bytes) / (128 * kKiB));
}

}  // namespace kaiso::storage
