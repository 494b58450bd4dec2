#pragma once

#include <memory>
#include <span>
#include <vector>

#include "plan/moves.h"
#include "tier/block_index.h"
#include "tier/tier_set.h"

namespace kaiso::storage {

class BlockStore;

// Runs the block cache's part of each round of moves. Threading: one thread at a time.
class BlockKeeper {
 public:
  using TableList = std::vector<std::shared_ptr<StoredFile>>;

  explicit BlockKeeper(TierSet& tiers) : tiers_(tiers) {}

  // Divides each device's cache between blocks and whole copies, and tells each table which blocks to cache.
  // It evicts the copies that blocks do better than, and leaves the views as PlanMoves should see them.
  void Divide(const Scheme& scheme, const TableList& tables, std::span<TableView> views, std::span<DeviceView> devices);
  // Leaves the blocks what the copies will not need once the moves are made, and caches the tails that are due.
  void Fit(const TableList& tables, std::span<const TableView> views, std::span<const Move> moves);

  // Tells it of reads of a table. A chunk's count for less, since the cache holds more of its blocks.
  void CountReads(const StoredFile& table, uint64_t reads) {
    if (!table.pinned) reads_since_halving_ += table.holds_values ? reads >> kFinerForValues : reads;
  }

 private:
  struct Tail {
    size_t table;
    BlockStore* store;
  };
  class Division;

  void CacheTail(StoredFile& table, BlockStore& store);

  TierSet& tiers_;
  int cell_shift_ = 0;
  uint64_t reads_since_halving_ = 0;
  // From Divide to Fit. The budgets are by device, and empty while the block cache is not in use.
  std::vector<uint64_t> budgets_;
  std::vector<uint64_t> most_block_bytes_;
  std::vector<Tail> missing_tails_;
};

}  // namespace kaiso::storage
