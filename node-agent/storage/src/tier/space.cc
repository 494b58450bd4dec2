#include "tier/space.h"

#include <algorithm>

#include "base/units.h"

namespace kaiso::storage {
namespace {

int64_t Pages(uint64_t bytes) { return static_cast<int64_t>(RoundUp(bytes, kPageBytes)); }

}  // namespace

void Space::Resize(uint64_t capacity_bytes) {
  std::scoped_lock lock(mutex_);
  capacity_ = capacity_bytes;
  held_back_ = Pages(std::clamp(capacity_bytes / 64, 256 * kKiB, 64 * kMiB));
}

uint64_t Space::Used() const {
  std::scoped_lock lock(mutex_);
  return DataBytes() + BytesOf(Use::kCache);
}

uint64_t Space::Used(Use use) const {
  std::scoped_lock lock(mutex_);
  return BytesOf(use);
}

int64_t Space::Room(Use use) const {
  std::scoped_lock lock(mutex_);
  return RoomLocked(use);
}

void Space::SetReserves(uint64_t log_bytes, uint64_t flush_bytes) {
  std::scoped_lock lock(mutex_);
  log_reserve_ = Pages(log_bytes);
  flush_reserve_ = Pages(flush_bytes);
}

void Space::SetClosed(bool closed) {
  std::scoped_lock lock(mutex_);
  closed_ = closed;
}

bool Space::closed() const {
  std::scoped_lock lock(mutex_);
  return closed_;
}

// Half of the hold-back lets a full instance reopen. The other half is for the node's own
// documents and directories, which are not charged.
int64_t Space::Ceiling(Use use) const {
  return static_cast<int64_t>(capacity_) - (use == Use::kMetadata ? held_back_ / 2 : held_back_);
}

int64_t Space::DataBytes() const {
  return BytesOf(Use::kMetadata) + BytesOf(Use::kLog) + BytesOf(Use::kFlush) + BytesOf(Use::kTable);
}

int64_t Space::RoomLocked(Use use) const {
  if (closed_) return 0;
  int64_t room = Ceiling(use) - DataBytes();
  // The cache may borrow the reserves, since it gives them back at once.
  if (use == Use::kFlush || use == Use::kTable) room -= std::max<int64_t>(log_reserve_ - BytesOf(Use::kLog), 0);
  if (use == Use::kTable) room -= flush_reserve_;
  return room;
}

Space::Verdict Charge::TryGrow(uint64_t total_bytes) {
  std::scoped_lock lock(space_.mutex_);
  const int64_t more = Pages(total_bytes) - bytes_;
  if (more <= 0) return Space::Verdict::kGranted;
  if (more > space_.RoomLocked(use_)) return Space::Verdict::kFull;
  if (space_.DataBytes() + space_.BytesOf(Use::kCache) + more > space_.Ceiling(use_)) {
    return use_ == Use::kCache ? Space::Verdict::kFull : Space::Verdict::kEvictFirst;
  }
  Add(more);
  return Space::Verdict::kGranted;
}

void Charge::Set(uint64_t total_bytes) {
  std::scoped_lock lock(space_.mutex_);
  Add(Pages(total_bytes) - bytes_);
}

void Charge::CountIn(std::atomic<int64_t>* total) {
  std::scoped_lock lock(space_.mutex_);
  if (total_ != nullptr) *total_ -= bytes_;
  total_ = total;
  if (total_ != nullptr) *total_ += bytes_;
}

void Charge::Add(int64_t bytes) {
  space_.BytesOf(use_) += bytes;
  bytes_ += bytes;
  if (total_ != nullptr) *total_ += bytes;
}

void Charge::ChangeUse(Use use) {
  std::scoped_lock lock(space_.mutex_);
  space_.BytesOf(use_) -= bytes_;
  space_.BytesOf(use) += bytes_;
  use_ = use;
}

}  // namespace kaiso::storage
