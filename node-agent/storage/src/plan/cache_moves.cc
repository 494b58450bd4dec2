#include "plan/move_round.h"

namespace kaiso::storage {

// The heat that must still come to this tier or a faster one to reach the hit target.
double MoveRound::MissingHeat(TierIndex tier) const {
  double missing = 0;
  for (const TableView& table : tables_) {
    missing += table.heat * (scheme_.cache_hit_target - (ServingTier(table) <= tier ? 1 : 0));
  }
  return missing;
}

int64_t MoveRound::CacheExcess(const DeviceView& device) const {
  const auto budget = std::min(static_cast<int64_t>(device.cache_budget_bytes), device.cache_room_bytes);
  return static_cast<int64_t>(device.cached_bytes) - (device.leaving ? 0 : budget);
}

// Evicts colder copies, or for a table within its least share, whatever other keyspaces hold beyond theirs.
bool MoveRound::MakeRoomForCopy(const TableView& table, DeviceIndex index, std::span<const size_t> coldest) {
  const DeviceView& device = devices_[index];
  const Shares::Held held = Held(table, device.tier);
  const bool entitled = held.Entitles(table.bytes);
  int64_t freed = 0;
  const auto lacks_room = [&] { return CacheExcess(device) + Bytes(table) > freed; };
  std::vector<size_t> victims;
  std::map<KeyspaceId, uint64_t> taken;
  const auto past_share = [&] { return held.Excess(table.bytes) > taken[table.keyspace]; };
  for (const size_t candidate : coldest) {
    const TableView& other = tables_[candidate];
    const bool colder = Density(other) * kReplaceFactor < Density(table);
    if ((!lacks_room() && !past_share()) || (!colder && !entitled)) break;
    const bool gives_way = other.keyspace == table.keyspace
                               ? colder
                               : lacks_room() && !Held(other, device.tier).Shields(taken[other.keyspace] + other.bytes);
    if (moving_[candidate] || !gives_way) continue;
    victims.push_back(candidate);
    taken[other.keyspace] += other.bytes;
    freed += Bytes(other);
  }
  if (past_share()) return false;
  if (lacks_room()) {
    const bool within_budget = device.cached_bytes + table.bytes <= device.cache_budget_bytes + freed;
    if (!entitled || !within_budget || !MakeWay(table, index, CacheExcess(device) + Bytes(table) - freed)) return false;
  }
  for (const size_t victim : victims) Add({Move::Kind::kEvict, victim});
  return true;
}

void MoveRound::PlanCache(DeviceIndex index) {
  const DeviceView& device = devices_[index];
  const std::vector<size_t> coldest = Select([&](const TableView& t) { return t.cached == index; }, Density);
  for (const bool spare_shares : {true, false}) {
    for (const size_t victim : coldest) {
      if (CacheExcess(device) <= 0) break;
      const bool spared = spare_shares && Held(tables_[victim], device.tier).Shields(tables_[victim].bytes);
      if (!moving_[victim] && !spared) Add({Move::Kind::kEvict, victim});
    }
  }
  if (device.leaving) return;

  const auto worth_copying = [&](const TableView& t) {
    return t.cacheable && t.devices[device.tier] == index && ServingTier(t) > device.tier &&
           !t.by_blocks[device.tier] && EarnsCopy(t.heat - t.unearned_heat, t.bytes);
  };
  double missing_heat = MissingHeat(device.tier);
  for (const size_t hot : Select(worth_copying, [](const TableView& t) { return -Density(t); })) {
    const TableView& table = tables_[hot];
    if (Full()) return;
    if (missing_heat <= 0 && !Held(table, device.tier).Entitles(table.bytes)) continue;
    if (!MakeRoomForCopy(table, index, coldest)) continue;
    Add({Move::Kind::kFill, hot, index});
    missing_heat -= table.heat;
  }
}

}  // namespace kaiso::storage
