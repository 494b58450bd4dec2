#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "base/units.h"
#include "fs/wanted_block.h"

namespace kaiso::storage {

// Remembers for a moment the blocks that lookups were not allowed to wait for. Their callers come back and allow it,
// and are then spared the search for the block. It is a hint: a wrong one costs a read. Threading: any thread.
class RefusedReads {
 public:
  void Note(std::string_view key, const WantedBlock& block, Clock::time_point now) {
    const size_t hash = std::hash<std::string_view>()(key);
    std::scoped_lock lock(mutex_);
    notes_[hash % notes_.size()] = {hash, now, block.copy, block.offset, block.size};
  }

  std::optional<WantedBlock> Take(std::string_view key, Clock::time_point now) {
    const size_t hash = std::hash<std::string_view>()(key);
    std::scoped_lock lock(mutex_);
    Entry& note = notes_[hash % notes_.size()];
    if (note.hash != hash || now - note.at > kLife) return std::nullopt;
    std::shared_ptr<Copy> copy = std::exchange(note.copy, {}).lock();
    if (copy == nullptr) return std::nullopt;
    return WantedBlock{.copy = std::move(copy), .offset = note.offset, .size = note.size};
  }

 private:
  // Later, the key may no longer need that device, which may hang.
  static constexpr std::chrono::milliseconds kLife{50};

  struct Entry {
    size_t hash = 0;
    Clock::time_point at;
    std::weak_ptr<Copy> copy;
    uint64_t offset = 0;
    size_t size = 0;
  };

  std::mutex mutex_;
  std::array<Entry, 64> notes_;
};

}  // namespace kaiso::storage
