#include "plan/move_round.h"

namespace kaiso::storage {
namespace {

void ChangeRoom(DeviceView& device, int64_t bytes) {
  device.free_bytes += bytes;
  device.table_room_bytes += bytes;
  device.cache_room_bytes += bytes;
}

}  // namespace

MoveRound::MoveRound(const Scheme& scheme, std::vector<DeviceView> devices, std::span<const TableView> tables)
    : scheme_(scheme), devices_(std::move(devices)), tables_(tables), moving_(tables.size()), shares_(scheme) {
  for (const DeviceView& device : devices_) {
    if (device.role == TierRole::kData) last_tier_ = std::max(last_tier_, device.tier);
  }
  for (size_t index = 0; index < tables_.size(); ++index) {
    const TableView& table = tables_[index];
    moving_[index] = !devices_[table.home].works;
    shares_.Add(table.keyspace, HomeTier(table), &Shares::Held::tables, Bytes(table));
  }
  std::vector<const TableView*> copied;
  for (const TableView& table : tables_) {
    for (TierIndex tier = 0; tier < HomeTier(table); ++tier) {
      shares_.Add(table.keyspace, tier, &Shares::Held::copies, static_cast<int64_t>(table.block_bytes[tier]));
    }
    if (table.cached) copied.push_back(&table);
  }
  // Those that eviction keeps longest are the ones that fill a share.
  std::ranges::stable_sort(copied, {}, [](const TableView* table) { return -Density(*table); });
  for (const TableView* copy : copied) {
    const TableView& table = *copy;
    DeviceView& device = devices_[*table.cached];
    // What lies within a keyspace's least share does not give way to data, so it is not free room. Were whole copies
    // counted, the room would change with the choice of copies, and a table could go up and down for ever.
    const Shares::Held held = Held(table, device.tier);
    const auto shielded =
        static_cast<int64_t>(std::min(table.bytes, SubtractOrZero(held.share.min_bytes, held.bytes())));
    device.free_bytes -= shielded;
    // Copies are evicted whole, so a promotion into the rest of this one would cost some keyspace its share.
    if (shielded > 0) device.table_room_bytes -= Bytes(table);
    shares_.Add(table.keyspace, device.tier, &Shares::Held::copies, Bytes(table));
  }
}

std::vector<Move> MoveRound::Plan() {
  std::vector<DeviceIndex> working;
  for (DeviceIndex device = 0; device < devices_.size(); ++device) {
    if (devices_[device].works) working.push_back(device);
  }
  for (const DeviceIndex device : working) RelievePressure(device);
  Evacuate();
  Trim();
  Demote();
  Promote();
  if (scheme_.reverse_compaction) Reverse();
  for (const DeviceIndex device : working) PlanCache(device);
  return moves_;
}

void MoveRound::Add(const Move& move) {
  moves_.push_back(move);
  moving_[move.table] = true;
  if (move.kind != Move::Kind::kEvict) ++copies_;
  const TableView& table = tables_[move.table];
  const auto change_cached = [&](DeviceView& device, int64_t bytes) {
    device.cached_bytes = std::max<int64_t>(static_cast<int64_t>(device.cached_bytes) + bytes, 0);
    shares_.Add(table.keyspace, device.tier, &Shares::Held::copies, bytes);
  };
  if (move.kind == Move::Kind::kMigrate) {
    ChangeRoom(devices_[table.home], Bytes(table));
    ChangeRoom(devices_[move.target], -Bytes(table));
    shares_.Add(table.keyspace, HomeTier(table), &Shares::Held::tables, -Bytes(table));
    shares_.Add(table.keyspace, devices_[move.target].tier, &Shares::Held::tables, Bytes(table));
    if (move.keep_cached) change_cached(devices_[table.home], Bytes(table));
    return;
  }
  if (table.cached) change_cached(devices_[*table.cached], -Bytes(table));
  if (move.kind == Move::Kind::kFill) change_cached(devices_[move.target], Bytes(table));
}

// The first device in tiers [first, end) that takes the table and keeps `marks` free-space marks clear.
std::optional<DeviceIndex> MoveRound::FindRoom(const TableView& table, TierIndex first, TierIndex end,
                                               int marks) const {
  for (TierIndex tier = first; tier < end; ++tier) {
    const DeviceView& device = devices_[table.devices[tier]];
    if (device.role != TierRole::kData || device.leaving || !device.works) continue;
    if (tier != HomeTier(table) && !Held(table, tier).TakesTable(table.bytes)) continue;
    const int64_t spare = tier == last_tier_ ? 0 : marks * Mark(device);
    if (device.table_room_bytes - Bytes(table) >= spare) return table.devices[tier];
  }
  return std::nullopt;
}

std::optional<DeviceIndex> MoveRound::FindRoomBelow(const TableView& table) const {
  return FindRoom(table, std::max(HomeTier(table) + 1, WantedTier(table)), last_tier_ + 1, 1);
}

// Frees bytes on a device for a table within its least share, by moving other keyspaces' tables down.
// It moves none unless that will do, since they would only come back.
bool MoveRound::MakeWay(const TableView& table, DeviceIndex index, int64_t bytes) {
  const auto others = [&](const TableView& t) {
    return t.home == index && t.keyspace != table.keyspace && !t.pinned_to;
  };
  std::vector<size_t> displaced;
  std::map<KeyspaceId, uint64_t> taken;
  for (const size_t candidate : Select(others, DeepAndColdFirst)) {
    const TableView& other = tables_[candidate];
    if (bytes <= 0) break;
    if (Held(other, HomeTier(other)).Shields(taken[other.keyspace] + other.bytes) || !FindRoomBelow(other)) continue;
    displaced.push_back(candidate);
    taken[other.keyspace] += other.bytes;
    bytes -= Bytes(other);
  }
  if (bytes > 0) return false;
  for (const size_t other : displaced) {
    const auto target = FindRoomBelow(tables_[other]);
    if (Full() || !target) return false;
    Add({Move::Kind::kMigrate, other, *target});
  }
  return !Full();
}

void MoveRound::RelievePressure(DeviceIndex index) {
  const DeviceView& device = devices_[index];
  // A least share gives way only when nothing else is left, and the device is all but full.
  for (const bool spare_shares : {true, false}) {
    const int64_t forcing = Mark(device, &TierScheme::force_below_free);
    const int64_t mark = spare_shares ? Mark(device) : forcing;
    if (device.tier >= last_tier_ || device.free_bytes >= mark) return;
    const auto here = [&](const TableView& t) { return t.home == index; };
    for (const size_t candidate : Select(here, [&](const TableView& t) { return FirstToShed(t); })) {
      if (Full() || device.free_bytes >= mark) return;
      const TableView& table = tables_[candidate];
      if (spare_shares && (table.pinned_to || Held(table, device.tier).Shields(table.bytes))) continue;
      if (const auto target = FindRoomBelow(table)) {
        Add({Move::Kind::kMigrate, candidate, *target, device.free_bytes < forcing, /*keep_cached=*/false,
             scheme_.informed_compaction ? Move::Technique::kInformed : Move::Technique::kNone});
      }
    }
  }
}

// Moves tables off a device that is leaving, or that their instance has left.
void MoveRound::Evacuate() {
  const auto astray = [&](const TableView& t) { return devices_[t.home].leaving || t.devices[HomeTier(t)] != t.home; };
  for (const size_t index : Select(astray, [](const TableView& t) { return -Density(t); })) {
    if (Full()) return;
    const TableView& table = tables_[index];
    auto target = FindRoom(table, WantedTier(table), last_tier_ + 1, 1);
    for (TierIndex tier = WantedTier(table); !target && tier > 0; --tier) target = FindRoom(table, tier - 1, tier, 1);
    // A greatest share gives way, or the drain would never end.
    for (TierIndex tier = last_tier_ + 1; !target && devices_[table.home].leaving && tier > 0; --tier) {
      const DeviceView& device = devices_[table.devices[tier - 1]];
      const bool open = device.role == TierRole::kData && !device.leaving && device.works;
      if (open && device.table_room_bytes - Bytes(table) >= Mark(device)) target = table.devices[tier - 1];
    }
    if (target) Add({Move::Kind::kMigrate, index, *target});
  }
}

// Brings keyspaces within their greatest shares. Their copies go first.
void MoveRound::Trim() {
  const auto copy_over = [&](const TableView& t) { return t.cached && Held(t, ServingTier(t)).Excess() > 0; };
  for (const size_t index : Select(copy_over, Density)) {
    if (copy_over(tables_[index])) Add({Move::Kind::kEvict, index});
  }
  const auto table_over = [&](const TableView& t) { return !Held(t, HomeTier(t)).TakesTable(0); };
  for (const size_t index : Select(table_over, DeepAndColdFirst)) {
    if (Full()) return;
    const auto target = FindRoomBelow(tables_[index]);
    if (target && table_over(tables_[index])) Add({Move::Kind::kMigrate, index, *target});
  }
}

void MoveRound::Demote() {
  for (const size_t index : Select([&](const TableView& t) { return HomeTier(t) < WantedTier(t); }, DeepAndColdFirst)) {
    if (Full()) return;
    const TableView& table = tables_[index];
    const DeviceView& home = devices_[table.home];
    const bool keep = table.cacheable && !table.cached && table.heat >= kLeastHeat && !home.leaving &&
                      home.cached_bytes + table.bytes <= home.cache_budget_bytes;
    if (const auto target = FindRoomBelow(table)) Add({Move::Kind::kMigrate, index, *target, false, keep});
  }
}

void MoveRound::Promote() {
  const auto too_low = [&](const TableView& t) { return !t.young && HomeTier(t) > WantedTier(t); };
  const auto entitled = [&](const TableView& t) { return Held(t, WantedTier(t)).Entitles(t.bytes); };
  const auto rank = [&](const TableView& t) { return std::tuple(!entitled(t), t.level, -Density(t)); };
  for (const size_t index : Select(too_low, rank)) {
    if (moving_[index]) continue;
    const TableView& table = tables_[index];
    // Two marks, so that the move does not bring on the pressure that would undo it.
    constexpr int kMarks = 2;
    const DeviceIndex wanted = table.devices[WantedTier(table)];
    const DeviceView& device = devices_[wanted];
    const int64_t missing = Bytes(table) + kMarks * Mark(device) - device.table_room_bytes;
    if (missing > 0 && entitled(table) && !device.leaving && device.works) MakeWay(table, wanted, missing);
    if (Full()) return;
    if (const auto target = FindRoom(table, WantedTier(table), HomeTier(table), kMarks)) {
      Add({Move::Kind::kMigrate, index, *target});
    }
  }
}

std::vector<Move> PlanMoves(const Scheme& scheme, std::vector<DeviceView> devices, std::span<const TableView> tables) {
  return MoveRound(scheme, std::move(devices), tables).Plan();
}

}  // namespace kaiso::storage
