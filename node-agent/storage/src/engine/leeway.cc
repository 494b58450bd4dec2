#include "engine/leeway.h"

#include <algorithm>
#include <span>

namespace kaiso::storage {
namespace {

// What tables could still take without bringing on moves.
uint64_t FreeOn(const Device& device, const Scheme& scheme) {
  const uint64_t mark = ShareOf(device.space.capacity(), scheme.tiers[device.tier_index].migrate_below_free);
  const int64_t free =
      std::min(device.space.Room(Use::kTable), device.space.Room(Use::kFlush) - static_cast<int64_t>(mark));
  return std::max<int64_t>(free, 0);
}

uint64_t TablesOn(const Device& device) { return device.space.Used(Use::kTable) + device.space.Used(Use::kFlush); }

// For the tables of all instances.
uint64_t WholeRoomOn(const Device& device, const Scheme& scheme) { return FreeOn(device, scheme) + TablesOn(device); }

// A device that is sick counts until it is drained or given up.
uint64_t LastingRoomOn(TierIndex tier, const Folder& folder, const Scheme& scheme) {
  uint64_t own = 0;
  for (const auto& [name, file] : folder.Files()) {
    if (file->kind == FileKind::kTable) own += file->size;
  }
  uint64_t all = 0;
  uint64_t room = 0;
  for (const Device* device : folder.tiers().devices()) {
    all += TablesOn(*device);
    if (device->tier_index == tier && device->standing == Standing::kActive) room += WholeRoomOn(*device, scheme);
  }
  const double share = static_cast<double>(own) / static_cast<double>(std::max<uint64_t>({all, own, 1}));
  return ShareOf(room, share);
}

uint64_t RoomOn(const Device& fast, const Folder& folder, const Scheme& scheme, double share) {
  if (!fast.usable()) return 0;
  uint64_t own = 0;
  for (const auto& [name, file] : folder.Files()) {
    if (file->kind == FileKind::kTable && &file->home()->device == &fast) own += file->size;
  }
  uint64_t all = 0;
  for (const Device* device : folder.tiers().DevicesOf(fast.tier_index)) {
    if (device->usable()) all += WholeRoomOn(*device, scheme);
  }
  const KeyspaceActivity& keyspace = folder.keyspace();
  const uint64_t left_of_share =
      SubtractOrZero(scheme.ShareOn(fast.tier_index, keyspace.id).max_bytes, keyspace.table_bytes[fast.tier_index]);
  // On the last tier, merges that together need more than is free cannot spill.
  const double of_free = fast.tier_index == folder.tiers().LastDataTier() ? share : 1;
  return std::min(ShareOf(all, share), own + std::min(ShareOf(FreeOn(fast, scheme), of_free), left_of_share));
}

}  // namespace

Leeway LeewayOf(const Folder& folder, const Scheme& scheme, const EngineConfig& config, double share) {
  Leeway leeway{.memtable_bytes = config.memtable_bytes, .usual_base_bytes = config.base_level_bytes};
  const auto tier_of = [&](int level) { return scheme.TierOf(folder.keyspace().id, level); };
  leeway.sole_tier = folder.tiers().FirstDataTier() == folder.tiers().LastDataTier();
  if (tier_of(0) == folder.tiers().LastDataTier() && !leeway.sole_tier) return leeway;
  leeway.informed = scheme.informed_compaction;
  leeway.deferred = scheme.deferred_compaction;
  const auto compression = std::span(scheme.CompressionOf(folder.keyspace().id)).subspan(1);
  leeway.compressed_alike = std::ranges::count(compression, compression.front()) == std::ssize(compression);
  leeway.staging = scheme.staging_compaction && leeway.compressed_alike;
  int level = 0;
  while (level < kLastLevel && tier_of(level + 1) == tier_of(0)) ++level;
  leeway.last_fast_level = level;

  const std::shared_ptr<const Route> route = folder.route();
  const Device& fast = folder.tiers().DeviceAt(route->by_tier[tier_of(0)]);
  leeway.fast = fast.costs();
  leeway.slow = folder.tiers().DeviceAt(route->by_tier[tier_of(std::min(level + 1, kLastLevel))]).costs();
  leeway.room_bytes = RoomOn(fast, folder, scheme, share);
  leeway.lasting_room_bytes = LastingRoomOn(fast.tier_index, folder, scheme);
  leeway.free_bytes = ShareOf(folder.RoomForTables(), share);
  return leeway;
}

}  // namespace kaiso::storage
