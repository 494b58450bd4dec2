#include "plan/stalls.h"

#include <algorithm>
#include <utility>

namespace kaiso::storage {
namespace {

constexpr double kLeastSpeed = 1.0 / 32;

uint64_t KeptPendingBytes(const Backlog& backlog) { return backlog.slowdown_pending_bytes / 4 * 3; }

}  // namespace

bool StallIsComing(const Backlog& backlog) {
  return backlog.level0_files >= KeptFiles(backlog.slowdown_files) || backlog.flush_is_late ||
         backlog.pending_bytes >= KeptPendingBytes(backlog);
}

bool HasCaughtUp(const Backlog& backlog) {
  return backlog.level0_files <= KeptFiles(backlog.slowdown_files) * 3 / 4 && !backlog.flush_is_late &&
         backlog.pending_bytes <= backlog.slowdown_pending_bytes / 2 && OverflowBytes(backlog) == 0;
}

// RocksDB may merge files within L0, which makes them fewer and no smaller.
uint64_t OverflowBytes(const Backlog& backlog) {
  const uint64_t past_kept =
      SubtractOrZero(backlog.level0_bytes, KeptFiles(backlog.slowdown_files) * backlog.memtable_bytes);
  return std::max(backlog.newest_bytes, past_kept) + SubtractOrZero(backlog.pending_bytes, KeptPendingBytes(backlog));
}

bool IsCramped(uint64_t pending_bytes, uint64_t free_bytes, bool was_cramped) {
  return pending_bytes > (was_cramped ? free_bytes / 2 : free_bytes);
}

double SpeedAt(double fill) { return std::clamp((1 - fill) / (1 - kSlowFromFill), kLeastSpeed, 1.0); }

std::optional<TierIndex> ChooseOverflowTier(std::span<const OverflowTier> tiers, uint64_t table_bytes) {
  const OverflowTier* best = nullptr;
  const auto share = [](const OverflowTier& tier) { return tier.write_bytes_per_second / (tier.writers + 1); };
  for (const OverflowTier& tier : tiers) {
    if (std::cmp_less(tier.spare_bytes, table_bytes)) continue;
    if (best == nullptr || share(tier) > share(*best)) best = &tier;
  }
  return best == nullptr ? std::nullopt : std::optional(best->tier);
}

}  // namespace kaiso::storage
