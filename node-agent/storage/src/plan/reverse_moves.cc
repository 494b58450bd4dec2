#include "plan/move_round.h"

namespace kaiso::storage {

// The colder tables that must leave the device to make room for this one, if its reads have paid for all the moves.
std::optional<std::vector<size_t>> MoveRound::PaidSwap(const TableView& table, DeviceIndex index) const {
  const DeviceView& fast = devices_[index];
  const DeviceView& slow = devices_[table.home];
  double balance = SecondsToRead(table.heat - table.unearned_heat, slow.costs) -
                   SecondsToRewrite(table.bytes, slow.costs, fast.costs);
  if (balance <= 0) return std::nullopt;

  const auto displaceable = [&](const TableView& t) {
    return t.home == index && t.level > 0 && !t.young && Density(t) * kReplaceFactor < Density(table);
  };
  int64_t missing = Bytes(table) + Mark(fast) - fast.table_room_bytes;
  std::vector<size_t> displaced;
  for (const size_t candidate : Select(displaceable, Density)) {
    const TableView& other = tables_[candidate];
    if (missing <= 0) break;
    // A keyspace with a least share could claim the room back.
    const bool shielded = other.keyspace != table.keyspace && scheme_.ShareOn(fast.tier, other.keyspace).min_bytes > 0;
    if (shielded || !FindRoomBelow(other)) continue;
    displaced.push_back(candidate);
    missing -= Bytes(other);
    balance -= SecondsToRewrite(other.bytes, fast.costs, slow.costs);
  }
  return missing <= 0 && balance > 0 ? std::optional(displaced) : std::nullopt;
}

// Where a level spans tiers, its hot tables change places with cold ones. Other hot tables are the cache's to copy.
void MoveRound::Reverse() {
  const auto stranded = [&](const TableView& t) {
    return !t.young && ServingTier(t) > WantedTier(t) && !t.by_blocks[WantedTier(t)] && t.heat >= kLeastHeat;
  };
  std::vector<size_t> hottest = Select(stranded, [](const TableView& t) { return -Density(t); });
  hottest.resize(std::min(hottest.size(), kMaxCopiesPerRound));
  for (const size_t index : hottest) {
    const TableView& table = tables_[index];
    const DeviceIndex wanted = table.devices[WantedTier(table)];
    const DeviceView& device = devices_[wanted];
    if (moving_[index] || device.leaving || !device.works || !Held(table, device.tier).TakesTable(table.bytes))
      continue;
    const std::optional<std::vector<size_t>> displaced = PaidSwap(table, wanted);
    if (!displaced) continue;
    for (const size_t other : *displaced) {
      const auto target = FindRoomBelow(tables_[other]);
      if (Full() || !target) return;
      Add({Move::Kind::kMigrate, other, *target});
    }
    if (Full()) return;
    Add({.kind = Move::Kind::kMigrate, .table = index, .target = wanted, .technique = Move::Technique::kReverse});
  }
}

}  // namespace kaiso::storage
