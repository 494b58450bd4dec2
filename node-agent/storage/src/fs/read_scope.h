#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "fs/wanted_block.h"

namespace kaiso::storage {

// Wraps one point lookup on this thread, and changes how tables are read during it.
//
// RocksDB keeps no pointer to a mapped block once a lookup returns, so inside a scope mapped
// tables lend their bytes without a copy; the scope keeps them mapped through any migration.
// And a lookup that may not wait fails at its first read of a slow device, naming the block,
// so that the caller can fetch the blocks of many lookups at once and run them again.
class ReadScope {
 public:
  ReadScope(bool may_wait, const WantedBlock* fetched) : may_wait_(may_wait), fetched_(fetched) { current_ = this; }
  ReadScope(const ReadScope&) = delete;
  ~ReadScope() { current_ = nullptr; }

  static ReadScope* Current() { return current_; }

  // False when the scope can hold no more; then the bytes must be copied.
  bool Borrow(std::shared_ptr<Copy>& copy) {
    if (borrowed_count_ == borrowed_.size()) return false;
    borrowed_[borrowed_count_++] = std::move(copy);
    return true;
  }

  const std::string* Fetched(const std::shared_ptr<Copy>& copy, uint64_t offset, size_t size) const {
    return fetched_ != nullptr && fetched_->Holds(copy, offset, size) ? &fetched_->bytes : nullptr;
  }

  void NoteRead(TierIndex tier) { slowest_tier_ = std::max(tier, slowest_tier_.value_or(0)); }
  // Empty if the lookup has read no device.
  std::optional<TierIndex> slowest_tier() const { return slowest_tier_; }

  bool may_wait() const { return may_wait_; }
  std::optional<WantedBlock>& wanted() { return wanted_; }

 private:
  static inline thread_local ReadScope* current_ = nullptr;

  const bool may_wait_;
  const WantedBlock* const fetched_;
  std::optional<WantedBlock> wanted_;
  std::optional<TierIndex> slowest_tier_;
  std::array<std::shared_ptr<Copy>, 4> borrowed_;
  size_t borrowed_count_ = 0;
};

}  // namespace kaiso::storage
