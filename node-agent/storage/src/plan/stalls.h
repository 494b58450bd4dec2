#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "plan/scheme.h"

// When an instance's writes go to the overflow, where that lies, and how fast it may fill. It does no I/O.
namespace kaiso::storage {

// The three things that make RocksDB hold writers back, and the points at which it would.
struct Backlog {
  size_t level0_files = 0;
  uint64_t level0_bytes = 0;
  uint64_t newest_bytes = 0;  // Of the files of L0 past KeptFiles.
  size_t slowdown_files = 0;
  uint64_t memtable_bytes = 0;
  bool flush_is_late = false;  // A writer has found both memtables full.
  uint64_t pending_bytes = 0;
  uint64_t slowdown_pending_bytes = 0;
};

// The files of L0 that are not overflow. RocksDB counts the memtables that wait to become files too.
constexpr size_t KeptFiles(size_t slowdown_files) { return slowdown_files > 4 ? slowdown_files - 3 : 2; }
// Each costs a get one look at a filter, and a scan one read.
inline constexpr size_t kMostOverflowFiles = 128;

bool StallIsComing(const Backlog& backlog);
// It is far enough from one that RocksDB's own limits can return.
bool HasCaughtUp(const Backlog& backlog);
uint64_t OverflowBytes(const Backlog& backlog);
// What is not yet compacted takes room, and so does compacting it. RocksDB's own limits know nothing of that, so
// writers must be slowed while this holds.
bool IsCramped(uint64_t pending_bytes, uint64_t free_bytes, bool was_cramped);

// An overflow that is this full is drained whatever the load, and from the second on its writers are slowed.
inline constexpr double kDrainFromFill = 0.4;
inline constexpr double kSlowFromFill = 0.6;

// The share of their full rate that writers get. It falls evenly, and never to 0.
double SpeedAt(double fill);

struct OverflowTier {
  TierIndex tier = 0;
  int64_t spare_bytes = 0;
  double write_bytes_per_second = 0;
  double writers = 0;  // Those who are using it.
};

// Of the tiers with room for a table, the one that would take it soonest.
std::optional<TierIndex> ChooseOverflowTier(std::span<const OverflowTier> tiers, uint64_t table_bytes);

}  // namespace kaiso::storage
