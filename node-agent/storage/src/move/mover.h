#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "move/block_keeper.h"
#include "plan/moves.h"
#include "tier/tier_set.h"

namespace kaiso::storage {

// Ages the tables' heat, plans moves, and carries them out. Threading: any thread.
class Mover {
 public:
  enum class Patience : uint8_t { kLeaveYoungTables, kMoveAll };

  struct Totals {
    std::atomic<uint64_t> migrations = 0;
    std::atomic<uint64_t> migrated_bytes = 0;
    std::atomic<uint64_t> cache_fills = 0;
  };

  struct Underway {
    TierIndex from = 0;
    TierIndex to = 0;
    int level = 0;
    uint64_t bytes = 0;
    bool cache_fill = false;
  };

  explicit Mover(TierSet& tiers) : tiers_(tiers), blocks_(tiers) {}

  // Runs rounds of moves until none is due, or one fails. The next call tries that one again.
  // `reroute` runs before each round, while no table is moving. Its failure does not hold up the round.
  Status Run(Patience patience, const std::stop_token& stop, const std::function<Status()>& reroute);

  const Totals& totals() const { return totals_; }
  // It never waits for I/O.
  std::vector<Underway> CopiesUnderway() const;

 private:
  using TableList = std::vector<std::shared_ptr<StoredFile>>;

  bool IsAtRest(const TableList& tables);
  void AgeHeat(const TableList& tables);
  std::vector<Move> Plan(const TableList& tables, Patience patience);
  Status RunRound(TableList tables, const std::vector<Move>& moves, const std::stop_token& stop);
  Status RunCopy(const std::shared_ptr<StoredFile>& table, const Move& move, const std::stop_token& stop);
  Clock::time_point NextSlot(uint64_t bytes);

  TierSet& tiers_;
  Totals totals_;

  std::mutex round_mutex_;
  BlockKeeper blocks_;
  Clock::time_point aged_at_ = Clock::now();
  // For IsAtRest.
  std::vector<uint64_t> state_;
  std::shared_ptr<const Scheme> scheme_;
  Clock::time_point changed_at_;

  mutable std::mutex underway_mutex_;
  std::map<const StoredFile*, Underway> underway_;

  std::mutex pace_mutex_;
  Clock::time_point next_slot_;
};

}  // namespace kaiso::storage
