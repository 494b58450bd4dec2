#pragma once

#include <map>
#include <utility>

#include "plan/scheme.h"

namespace kaiso::storage {

// What the keyspaces that have shares hold on each tier, while a round of moves is planned.
class Shares {
 public:
  struct Held {
    TierShare share;
    int64_t tables = 0;
    int64_t copies = 0;

    uint64_t bytes() const { return tables + copies; }
    // Without these bytes it would be short of its least share.
    bool Shields(uint64_t less) const { return SubtractOrZero(bytes(), less) < share.min_bytes; }
    // These bytes are still within its least share.
    bool Entitles(uint64_t more) const { return bytes() + more <= share.min_bytes; }
    // Its own copies give way to a table.
    bool TakesTable(uint64_t more) const { return tables + more <= share.max_bytes; }
    uint64_t Excess(uint64_t more = 0) const { return SubtractOrZero(bytes() + more, share.max_bytes); }
  };

  explicit Shares(const Scheme& scheme) {
    for (const auto& [keyspace, own] : scheme.keyspaces) {
      for (const auto& [tier, share] : own.shares) held_[{keyspace, tier}] = {share};
    }
  }

  Held Of(KeyspaceId keyspace, TierIndex tier) const {
    const auto found = held_.find({keyspace, tier});
    return found == held_.end() ? Held() : found->second;
  }

  void Add(KeyspaceId keyspace, TierIndex tier, int64_t Held::* part, int64_t bytes) {
    if (const auto found = held_.find({keyspace, tier}); found != held_.end()) found->second.*part += bytes;
  }

 private:
  std::map<std::pair<KeyspaceId, TierIndex>, Held> held_;
};

}  // namespace kaiso::storage
