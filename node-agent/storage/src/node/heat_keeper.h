#pragma once

#include <mutex>

#include "tier/tier_set.h"

namespace kaiso::storage {

// Stores the tables' heat with the node's documents. Nothing but speed rests on it. Threading: any thread.
class HeatKeeper {
 public:
  explicit HeatKeeper(TierSet& tiers) : tiers_(tiers) {}

  // Before any instance is opened. It reports a record that it cannot use, and goes on without.
  void Load();
  // It writes nothing unless the scheme keeps heat, and tables have been read since the last time.
  Status Save();

 private:
  TierSet& tiers_;
  std::mutex mutex_;  // Held across I/O.
  uint64_t reads_when_saved_ = 0;
};

}  // namespace kaiso::storage
