#include <rocksdb/write_buffer_manager.h>

#include <algorithm>
#include <format>
#include <map>

#include "node/node.h"

namespace kaiso::storage {
namespace {

struct Room {
  uint64_t in_ledger = 0;
  Volume volume;
  uint64_t cached = 0;  // Which gives way to data.

  uint64_t Bytes() const { return std::min(in_ledger, std::min(volume.free_bytes, in_ledger) + cached); }
};

// An instance has one device in each tier, so it is each tier's tightest device that counts.
uint64_t RoomForFlushes(const TierSet& tiers, const std::optional<DeviceWatch>& watch) {
  std::map<uint64_t, Room> by_volume;  // Tiers may share a file system.
  for (TierIndex tier = 0; tier < tiers.tiers().size(); ++tier) {
    if (tiers.tiers()[tier].role != TierRole::kData) continue;
    std::vector<Room> rooms;
    for (const Device* device : tiers.DevicesOf(tier)) {
      if (device->gone() || device->standing == Standing::kDraining) continue;
      rooms.emplace_back(std::max<int64_t>(device->space.Room(Use::kFlush), 0),
                         watch ? watch->VolumeOf(*device) : Volume(), device->space.Used(Use::kCache));
    }
    if (rooms.empty()) continue;
    const Room tightest = std::ranges::min(rooms, {}, &Room::Bytes);
    Room& shared = by_volume[tightest.volume.id];
    shared = {shared.in_ledger + tightest.in_ledger, tightest.volume, shared.cached + tightest.cached};
  }
  uint64_t bytes = 0;
  for (const auto& [id, room] : by_volume) bytes += room.Bytes();
  return bytes;
}

// Four files of L0 into the base level, or one table into the ten or so below it.
uint64_t UsualCompactionBytes(const EngineConfig& engine) {
  return std::max(4 * engine.memtable_bytes + engine.base_level_bytes, 12 * engine.table_file_bytes);
}

}  // namespace

bool Node::IsFull() const {
  uint64_t logs = 0;
  uint64_t tables = 0;
  for (const auto& device : tiers_->devices()) {
    logs += device->space.Used(Use::kLog);
    tables += device->space.Used(Use::kFlush) + device->space.Used(Use::kTable);
  }
  const EngineConfig& engine = pool_.config();
  const uint64_t room = RoomForFlushes(*tiers_, watch_);
  // Memtables take memory in large blocks, but hold only what a log holds too.
  const uint64_t flushes = std::min<uint64_t>(pool_.options().write_buffer_manager->memory_usage(), logs);
  // An overflow is drained in one compaction.
  const uint64_t compaction =
      std::min(UsualCompactionBytes(engine) + tiers_->activity().overflow.bytes, tables + flushes);
  // For deletes, and for the writes that arrive before the host next asks.
  const uint64_t margin = std::min(std::max((room + tables) / 16, 256 * kKiB), engine.memtable_budget_bytes);
  return room < flushes + compaction + margin;
}

Health Node::health() const {
  Health health{.full = IsFull()};
  for (const auto& device : tiers_->devices()) {
    const std::string problem = device->problem();
    if (device->tier.role != TierRole::kData || device->standing == Standing::kFailed || problem.empty()) continue;
    health.problem = std::format("tier \"{}\": {}", device->tier.name, problem);
    break;
  }
  return health;
}

}  // namespace kaiso::storage
