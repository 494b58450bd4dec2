#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "plan/device_costs.h"
#include "plan/scheme.h"

namespace kaiso::storage {

// A position in the node's devices.
using DeviceIndex = size_t;

struct DeviceView {
  TierIndex tier = 0;
  TierRole role = TierRole::kData;
  uint64_t capacity_bytes = 0;
  // What a flush could still take, and what a deeper level could. Cached copies count as free.
  int64_t free_bytes = 0;
  int64_t table_room_bytes = 0;
  // What data leaves for cached copies, what the scheme allows them, and what they hold.
  int64_t cache_room_bytes = 0;
  uint64_t cache_budget_bytes = 0;
  uint64_t cached_bytes = 0;
  bool leaving = false;  // It takes nothing, and gives up what it has.
  bool works = true;     // Otherwise it takes nothing, and cannot be read.
  DeviceCosts costs;
};

struct TableView {
  uint64_t bytes = 0;
  int level = kUnknownLevel;
  double heat = 0;  // Reads, aged.
  DeviceIndex home = 0;
  std::optional<DeviceIndex> cached;
  std::span<const DeviceIndex> devices;  // Its instance's device in each tier.
  bool cacheable = true;
  bool young = false;  // Likely to be compacted soon, so not worth moving up.
  KeyspaceId keyspace = 0;
  std::bitset<kMaxTiers> by_blocks;  // The tiers that cache its blocks in place of a copy.
  std::array<uint64_t, kMaxTiers> block_bytes{};
  double unearned_heat = 0;            // The part that ranks it, but pays for no move.
  std::optional<TierIndex> pinned_to;  // Then it leaves only a device that is all but full.
};

struct Move {
  enum class Kind : uint8_t { kMigrate, kFill, kEvict };
  enum class Technique : uint8_t { kNone, kInformed, kReverse };

  Kind kind;
  size_t table;
  DeviceIndex target = 0;
  bool forced = false;       // Ignores the rate limit.
  bool keep_cached = false;  // The old home stays as a cached copy.
  Technique technique = Technique::kNone;
};

inline constexpr size_t kMaxCopiesPerRound = 8;

// Chooses the next round of moves, most urgent first, with at most one for each table.
// It does no I/O. Applied over and over to an unchanging load, it ends with no moves.
std::vector<Move> PlanMoves(const Scheme& scheme, std::vector<DeviceView> devices, std::span<const TableView> tables);

}  // namespace kaiso::storage
