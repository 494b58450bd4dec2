#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "plan/scheme.h"
#include "plan/workload.h"

// The choice between caching a table whole and caching its hot blocks. It does no I/O.
namespace kaiso::storage {

// A count that no block reaches.
inline constexpr int kUnreachedCount = 256;

// How the gets of one table fall on its bytes.
struct Spread {
  struct Part {
    int count = 0;
    uint64_t bytes = 0;
  };

  std::vector<Part> parts;  // The bytes that were read so many times, from the greatest count down to 1.
  double mean = 0;          // Of the counts of all its bytes.
  // The pairs of reads that met in one place, and those that even reads would give.
  double pairs = 0;
  double even_pairs = 0;
};

// The reads fall as if on one byte in so many. Until there are enough of them to tell, it is near `guess`.
double Concentration(double pairs, double even_pairs, double guess);

struct SplitTable {
  uint64_t bytes = 0;
  double heat = 0;
  Spread spread;
  double concentration = 1;
  KeyspaceId keyspace = 0;
  bool cached = false;                // Whole, on this device.
  bool had_blocks = false;            // The last split cached it by blocks.
  int taken_count = kUnreachedCount;  // Blocks that are read so often go to a faster tier.
  double unearned_heat = 0;           // As in TableView.

  // Whether blocks gain clearly more for each byte than a whole copy does.
  bool patchy() const;
  // The heat to expect for each byte of a block with this count. It rises linearly.
  double Gain(int count) const;
  // Its parts, with the heat to expect of each.
  std::vector<FileHeat> Pieces() const;
};

struct SplitBudget {
  uint64_t bytes = 0;  // For copies and blocks together.
  uint64_t most_block_bytes = 0;
  std::map<KeyspaceId, TierShare> shares;  // What the keyspaces' tables leave of their shares.
};

struct Split {
  struct Choice {
    bool by_blocks = false;  // Otherwise it is left to the file cache.
    int least_count = kUnreachedCount;
  };

  std::vector<Choice> tables;
  uint64_t block_bytes = 0;  // The blocks' part of the budget.
};

// Finds the gain for each byte at which the copies and blocks that reach it just fill one device's budget.
// It looks at what is read and not at which blocks are cached, so that its own effects cannot make it swing.
Split SplitCache(std::span<const SplitTable> tables, const SplitBudget& budget);

}  // namespace kaiso::storage
