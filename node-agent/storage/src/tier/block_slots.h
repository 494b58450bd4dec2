#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

namespace kaiso::storage {

struct Copy;

// The number by which cached blocks name their segment.
using Slot = uint16_t;

// The segments that readers can reach. Emptying a slot evicts all of its blocks at once, and the
// slot is used again only after a survey has removed their entries.
// Threading: any thread. Get locks only its own slot.
class Slots {
 public:
  // Null once the segment has gone.
  std::shared_ptr<Copy> Get(Slot slot) const {
    const Place& place = PlaceOf(slot);
    std::scoped_lock lock(place.mutex);
    return place.segment;
  }

  // Returns what was there.
  std::shared_ptr<Copy> Set(Slot slot, std::shared_ptr<Copy> segment) {
    Place& place = PlaceOf(slot);
    std::scoped_lock lock(place.mutex);
    return std::exchange(place.segment, std::move(segment));
  }

  std::optional<Slot> Take() {
    std::scoped_lock lock(mutex_);
    if (free_.empty() && count_ < kPages * kPageSlots) {
      if (count_ % kPageSlots == 0) pages_[count_ / kPageSlots] = std::make_unique<Page>();
      return static_cast<Slot>(count_++);
    }
    if (free_.empty()) return std::nullopt;
    const Slot slot = free_.back();
    free_.pop_back();
    return slot;
  }

  // No block may be added to the slot after this. Returns what was there.
  std::shared_ptr<Copy> Retire(Slot slot) {
    std::shared_ptr<Copy> segment = Set(slot, nullptr);
    std::scoped_lock lock(mutex_);
    retired_.push_back(slot);
    return segment;
  }

  // These two begin and end a survey.
  std::vector<Slot> TakeRetired() {
    std::scoped_lock lock(mutex_);
    return std::exchange(retired_, {});
  }

  void Free(const std::vector<Slot>& slots) {
    std::scoped_lock lock(mutex_);
    free_.insert(free_.end(), slots.begin(), slots.end());
  }

  // Every slot so far is below this.
  size_t count() const {
    std::scoped_lock lock(mutex_);
    return count_;
  }

 private:
  static constexpr size_t kPages = 256;
  static constexpr size_t kPageSlots = 256;

  struct alignas(64) Place {
    mutable std::mutex mutex;
    std::shared_ptr<Copy> segment;
  };
  using Page = std::array<Place, kPageSlots>;

  Place& PlaceOf(Slot slot) const { return (*pages_[slot / kPageSlots])[slot % kPageSlots]; }

  std::array<std::unique_ptr<Page>, kPages> pages_;
  mutable std::mutex mutex_;
  size_t count_ = 0;
  std::vector<Slot> free_;
  std::vector<Slot> retired_;
};

}  // namespace kaiso::storage
