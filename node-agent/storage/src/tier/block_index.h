#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "plan/block_split.h"
#include "tier/block_slots.h"

namespace kaiso::storage {

class BlockStore;

inline constexpr size_t kMaxBlockBytes = 60 * kKiB;
// A block weighs at least this much against the budget, which bounds the memory of the entries.
inline constexpr uint64_t kLeastBlockWeight = 4 * kKiB;
// Reads are counted by cells of 4 KiB, or by larger ones where memory is short.
inline constexpr int kLeastCellShift = 12;
// A chunk's blocks are single values, so its cells and its least weight are a quarter of a table's.
inline constexpr int kFinerForValues = 2;
inline constexpr uint64_t kOwnerHoldsValues = 2;  // A bit of the owner.

constexpr uint64_t LeastWeightOf(uint64_t owner) {
  return kLeastBlockWeight >> ((owner & kOwnerHoldsValues) != 0 ? kFinerForValues : 0);
}

struct CachedBlock {
  uint32_t offset = 0;    // In its table.
  uint32_t position = 0;  // In its segment.
  uint32_t checksum = 0;
  uint16_t size = 0;
  Slot slot = 0;
};

// It covers whose bytes these are and where they belong, so a block in the wrong place fails it too.
uint32_t BlockChecksum(uint64_t owner, uint64_t offset, std::string_view bytes);

// What one device's store wants of one table.
struct BlockRule {
  BlockStore* store = nullptr;
  TierIndex tier = 0;
  int least_count = kUnreachedCount;
  // The heat for each byte of a block that was never read, and what each read adds.
  double gain = 0;
  double gain_per_read = 0;
  std::atomic<int64_t>* share_room = nullptr;  // What the keyspace may still add there. Null for no limit.
  bool shielded = false;                       // The keyspace is within its least share.
  bool crowded = false;                        // It is near its greatest, so unwanted blocks go at once.
};

// What a survey finds in one segment.
struct SlotTally {
  const BlockStore* store = nullptr;  // Null if the slot was not in use when the survey began.
  bool retired = false;
  uint64_t live_bytes = 0;
  uint64_t wanted_weight = 0;
  uint64_t shielded_bytes = 0;
  double heat = 0;
};

// One table's cached blocks, and how often each of its blocks is read.
// Threading: any thread. It has a lock of its own, under which no I/O happens.
class BlockIndex {
 public:
  struct Hit {
    std::shared_ptr<Copy> segment;
    CachedBlock block;
  };

  struct Census {
    std::array<uint64_t, kMaxTiers> bytes{};
    uint64_t memory_bytes = 0;
  };

  // False while it neither holds nor counts anything, and readers can pass it by.
  bool active() const { return active_.load(std::memory_order_relaxed); }
  // What names its blocks on the devices. 0 until it is given one.
  uint64_t owner() const { return owner_.load(std::memory_order_relaxed); }

  // The block that holds the byte at `offset`.
  std::optional<Hit> Find(const Slots& slots, uint64_t offset) const;
  // Counts a get's read that a tier has served. Returns the rule of a faster one that wants the block.
  std::optional<BlockRule> CountGet(uint64_t offset, size_t size, TierIndex served_by);
  // Counts a read that blocks cannot be cached for, such as a scan's.
  void CountOther();

  // Replaces any block at that offset.
  void Insert(const CachedBlock& block);
  void Erase(const CachedBlock& block);
  // Whether the block is still this one, and its store wants it.
  bool Keeps(const CachedBlock& block, const BlockStore& store) const;

  // Takes over the blocks that were found at start-up, if any.
  void Adopt(uint64_t owner, BlockIndex* found);
  // Lets go of everything, for good.
  void Close();

  // Counts reads from now on. Returns how they have fallen so far.
  Spread Track(uint64_t table_bytes, int cell_shift, bool halve);
  // Fastest first. Blocks in other stores go at the next survey. Without rules, it stops counting.
  void SetRules(std::vector<BlockRule> rules, std::vector<FileHeat> pieces = {});
  bool TakesBlocks() const;
  // The table's heat by parts, or empty if it is even.
  std::vector<FileHeat> pieces() const;

  // Removes the entries that are of no more use, and adds the others to their segments' tallies.
  void Survey(std::span<SlotTally> tallies);
  // As of the last survey.
  Census census() const;

 private:
  std::span<uint8_t> CellsOf(uint64_t offset, size_t size);
  int CountOf(const CachedBlock& block) const;
  const BlockRule* RuleOf(const BlockStore* store) const;
  void Resample(uint64_t table_bytes, int cell_shift);

  std::atomic<bool> active_ = false;
  std::atomic<uint64_t> owner_ = 0;

  mutable std::mutex mutex_;
  std::vector<CachedBlock> blocks_;  // By offset.
  std::vector<uint8_t> cells_;
  int cell_shift_ = kLeastCellShift;
  uint64_t gets_ = 0;  // These two fade together.
  uint64_t others_ = 0;
  std::optional<std::vector<BlockRule>> rules_;  // Until there are any, all blocks are kept.
  std::vector<FileHeat> pieces_;
  Census census_;
  bool closed_ = false;
};

}  // namespace kaiso::storage
