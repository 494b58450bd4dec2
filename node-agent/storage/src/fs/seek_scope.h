#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "fs/wanted_block.h"

namespace kaiso::storage {

// Wraps an iterator's seek on this thread. RocksDB reads a block of each sorted run in turn, so a seek is made twice.
// The first fails at every read of a slow device, naming the block, and the second finds those blocks fetched.
class SeekScope {
 public:
  SeekScope() { current_ = this; }
  SeekScope(const SeekScope&) = delete;
  ~SeekScope() { current_ = nullptr; }

  static SeekScope* Current() { return current_; }

  // False after the first seek, and past the bounds of a batch. Then the read goes ahead.
  bool Want(const std::shared_ptr<Copy>& copy, uint64_t offset, size_t size) {
    if (!gathering_ || blocks_.size() == kMostBlocks || size > kMostBlockBytes) return false;
    blocks_.push_back({copy, offset, size});
    return true;
  }

  // The caller fetches them.
  std::span<WantedBlock> EndGathering() {
    gathering_ = false;
    return blocks_;
  }

  const std::string* Fetched(const std::shared_ptr<Copy>& copy, uint64_t offset, size_t size) const {
    const auto found = std::ranges::find_if(blocks_, [&](const WantedBlock& b) { return b.Holds(copy, offset, size); });
    return found == blocks_.end() ? nullptr : &found->bytes;
  }

 private:
  static constexpr size_t kMostBlocks = 192;
  static constexpr size_t kMostBlockBytes = 16 * kKiB;
  static inline thread_local SeekScope* current_ = nullptr;

  bool gathering_ = true;
  std::vector<WantedBlock> blocks_;
};

}  // namespace kaiso::storage
