#include "tier/block_store.h"

#include <algorithm>
#include <charconv>
#include <format>

#include "tier/block_cache.h"

namespace kaiso::storage {
namespace {

// Four segments may be in memory, which comes to 0.4% of the budget.
constexpr uint64_t kSegmentsInBudget = 1024;
constexpr uint64_t kLeastSegmentBytes = 64 * kKiB;
constexpr uint64_t kMostSegmentBytes = 64 * kMiB;
constexpr size_t kMaxWaitingDrafts = 2;
// How much of its rate a device may use ahead of time, so that an empty cache fills fast.
constexpr double kWearAdvanceSeconds = 3600;

}  // namespace

uint64_t BlockStore::SegmentBytesFor(uint64_t budget_bytes) {
  return std::clamp(RoundDown(budget_bytes / kSegmentsInBudget, kPageBytes), kLeastSegmentBytes, kMostSegmentBytes);
}

std::string BlockStore::PathOf(uint64_t serial) const {
  return std::format("{}/cache/{}{}", device.path, serial, kSegmentSuffix);
}

Status BlockStore::Load(const std::string& name, std::vector<BlockRecord>* records, Slot* slot) {
  uint64_t serial = 0;
  std::from_chars(name.data(), name.data() + name.size(), serial);
  const std::string path = PathOf(serial);
  if (!path.ends_with("/" + name)) return Status::Corruption("it has no segment's name");
  PathInfo info;
  KAISO_RETURN_IF_ERROR(FromErrno(cache_.system().Stat(path, &info), "read", path));
  auto copy = std::make_shared<Copy>(device, Use::kCache);
  KAISO_RETURN_IF_ERROR(device.driver->Open(path, FileKind::kTable, info.size, &copy->reader));
  KAISO_RETURN_IF_ERROR(ReadRecords(*copy->reader, info.size, records));
  const std::optional<Slot> taken = cache_.slots().Take();
  if (!taken) return Status::NoSpace("the node has too many segments");
  *slot = *taken;
  copy->charge.Set(info.size);
  const uint64_t weight = SegmentWeight(info.size, *records);
  std::scoped_lock lock(mutex_);
  cache_.slots().Set(*slot, std::move(copy));
  Place(*slot, {serial, info.size, weight, weight});
  next_serial_ = std::max(next_serial_, serial + 1);
  return Status::OK();
}

void BlockStore::SetLimits(uint64_t bytes, uint64_t segment_bytes, uint64_t bytes_per_second) {
  std::scoped_lock lock(mutex_);
  limit_ = bytes;
  segment_bytes_ = segment_bytes;
  wear_per_second_ = static_cast<double>(bytes_per_second);
  accepting_ = limit_ >= segment_bytes_ && full_.size() < kMaxWaitingDrafts;
}

bool BlockStore::WearAllows(uint64_t bytes) {
  const Clock::time_point now = Clock::now();
  worn_bytes_ = std::max(worn_bytes_ - Seconds(now - std::exchange(worn_at_, now)).count() * wear_per_second_, 0.0);
  return worn_bytes_ + static_cast<double>(bytes) <= wear_per_second_ * kWearAdvanceSeconds;
}

BlockStore::Draft BlockStore::NewDraft() {
  const std::optional<Slot> slot = limit_ == 0 ? std::nullopt : cache_.slots().Take();
  if (!slot) return nullptr;
  auto draft = std::make_shared<SegmentDraft>(device, *slot, next_serial_++, segment_bytes_);
  cache_.slots().Set(*slot, draft->copy);
  Place(*slot, {draft->serial});
  return draft;
}

void BlockStore::Place(Slot slot, const Segment& segment) {
  segments_[slot] = segment;
  weight_ += segment.weight;
  bytes_ += RoundUp(segment.size, kPageBytes);
}

std::shared_ptr<Copy> BlockStore::Forget(Slot slot) {
  const Segment segment = segments_.extract(slot).mapped();
  weight_ -= segment.weight;
  bytes_ -= RoundUp(segment.size, kPageBytes);
  return cache_.slots().Retire(slot);
}

bool BlockStore::Has(Slot slot, uint64_t serial) const {
  const auto found = segments_.find(slot);
  return found != segments_.end() && found->second.serial == serial;
}

bool BlockStore::Offer(BlockIndex& index, uint64_t offset, std::string_view bytes) {
  if (!accepting_.load(std::memory_order_relaxed)) return false;
  const uint32_t checksum = BlockChecksum(index.owner(), offset, bytes);
  std::scoped_lock lock(mutex_);
  if (open_ != nullptr && !open_->Fits(bytes.size())) {
    full_.push_back(std::exchange(open_, nullptr));
    cache_.WakeWriter();
  }
  if (open_ == nullptr && full_.size() < kMaxWaitingDrafts) open_ = NewDraft();
  if (open_ == nullptr) {
    accepting_ = false;
    return false;
  }
  index.Insert(open_->Append(index.owner(), offset, bytes, checksum));
  return true;
}

// A file that cannot be removed now is found again at the next start.
void BlockStore::Remove(Slot slot, uint64_t serial) {
  std::unique_lock lock(mutex_);
  if (!Has(slot, serial)) return;
  const std::shared_ptr<Copy> charged_until_gone = Forget(slot);
  lock.unlock();
  if (!device.left_out()) RemoveFile(cache_.system(), PathOf(serial)).PermitUncheckedError();
}

std::optional<Worth> BlockStore::LeastWorth() const {
  std::scoped_lock lock(mutex_);
  std::optional<Worth> least;
  for (const auto& [slot, segment] : segments_) {
    if (segment.size > 0 && (!least || segment.worth < *least)) least = segment.worth;
  }
  return least;
}

bool BlockStore::EvictOne() {
  std::unique_lock lock(mutex_);
  const auto least = std::ranges::min_element(
      segments_, {}, [](const auto& entry) { return std::pair(entry.second.size == 0, entry.second.worth); });
  if (least == segments_.end() || least->second.size == 0) return false;
  const Slot slot = least->first;
  const uint64_t serial = least->second.serial;
  lock.unlock();
  Remove(slot, serial);
  return true;
}

std::vector<std::shared_ptr<Copy>> BlockStore::Abandon() {
  std::vector<std::shared_ptr<Copy>> abandoned;
  std::scoped_lock lock(mutex_);
  while (!segments_.empty()) abandoned.push_back(Forget(segments_.begin()->first));
  open_ = carried_ = nullptr;
  full_.clear();
  limit_ = 0;
  accepting_ = false;
  return abandoned;
}

void BlockStore::BeginSurvey(std::span<SlotTally> tallies) {
  std::scoped_lock lock(mutex_);
  for (auto& [slot, segment] : segments_) {
    segment.fresh = false;
    if (slot < tallies.size()) tallies[slot].store = this;
  }
}

void BlockStore::EndSurvey(std::span<const SlotTally> tallies) {
  std::scoped_lock lock(mutex_);
  for (auto& [slot, segment] : segments_) {
    if (slot >= tallies.size() || tallies[slot].store != this || segment.size == 0) continue;
    // One that was written during the survey has blocks that were not counted.
    if (segment.fresh) continue;
    const SlotTally& tally = tallies[slot];
    segment.wanted_weight = tally.wanted_weight;
    segment.dead = tally.live_bytes == 0;
    segment.worth = {tally.shielded_bytes * 2 > segment.size, tally.heat / static_cast<double>(segment.size)};
  }
}

uint64_t BlockStore::memory_bytes() const {
  std::scoped_lock lock(mutex_);
  uint64_t total = 0;
  for (const Draft& draft : full_) total += draft->capacity();
  for (const Draft& draft : {open_, carried_}) total += draft == nullptr ? 0 : draft->capacity();
  return total;
}

bool BlockStore::empty() const {
  std::scoped_lock lock(mutex_);
  return segments_.empty();
}

}  // namespace kaiso::storage
