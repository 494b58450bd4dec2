#include "log/segments.h"

#include <algorithm>
#include <utility>

#include "base/random.h"

namespace kaiso::storage {
namespace {

constexpr uint64_t kMostBytes = 16 * kMiB;
constexpr uint64_t kGrowth = 4;
constexpr uint64_t kSegmentsInBound = 16;
// With two, one can be dropped while the other is written.
constexpr uint64_t kHoldBackBytes = 32 * kKiB;
constexpr int kMostInHoldBack = 2;

}  // namespace

Segments::Segments(TierSet& tiers, uint64_t bound_bytes, const std::atomic<uint64_t>& sequence)
    : tiers_(tiers),
      full_size_bytes_(std::clamp(RoundDown(bound_bytes / kSegmentsInBound, kPageBytes), kLeastBytes, kMostBytes)),
      sequence_(sequence),
      ballast_(tiers.system()) {}

void Segments::Adopt(LogListing listing, const std::shared_ptr<Segment>& active) {
  std::scoped_lock lock(files_mutex_, in_use_mutex_);
  next_number_ = listing.next_number;
  vouched_sequence_ = listing.synced_sequence;
  listing_is_stale_ = listing.segments.empty();  // A new log has none yet.
  for (std::shared_ptr<Segment>& segment : listing.segments) {
    if (active != nullptr && segment->number <= active->number) {
      in_use_[segment->number] = segment;
      continue;
    }
    if (spare_ != nullptr) unwanted_.push_back(spare_);
    spare_ = std::move(segment);
  }
}

Status Segments::Advance(uint64_t frame_bytes, Claim claim, std::shared_ptr<Segment>* segment,
                         std::unique_ptr<Overwriter>* writer) {
  std::scoped_lock lock(files_mutex_);
  Status ready = ReadySpare(frame_bytes);
  if (ready.IsNoSpace() && spare_ == nullptr && MayUseHoldBack(frame_bytes, claim)) {
    const uint64_t bytes = std::max(RoundUp(frame_bytes, kPageBytes), kHoldBackBytes);
    ready = Create(bytes, bytes, Use::kMetadata);
  }
  // That one large frame does not fit says nothing of the others.
  if (ready.IsNoSpace() && frame_bytes > kLeastBytes) ReadySpare(0).PermitUncheckedError();
  KAISO_RETURN_IF_ERROR(ready);
  spare_->first_sequence = sequence_;
  *writer = std::move(spare_writer_);
  *segment = std::exchange(spare_, nullptr);
  std::scoped_lock in_use_lock(in_use_mutex_);
  in_use_[(*segment)->number] = *segment;
  return Status::OK();
}

Status Segments::PrepareAfter(uint64_t number) {
  std::scoped_lock lock(files_mutex_);
  KAISO_RETURN_IF_ERROR(tiers_.home().Use(kLogListingName, [&](const std::string& path) {
    if (!in_use_.empty()) ballast_.Hold(path);
    return Status::OK();
  }));
  const bool is_last = !in_use_.empty() && in_use_.rbegin()->first == number;
  return is_last || pressure_ == Pressure::kFull ? ReadySpare(0) : Status::OK();
}

Status Segments::DropBefore(uint64_t number) {
  std::scoped_lock lock(files_mutex_);
  {
    std::scoped_lock in_use_lock(in_use_mutex_);
    while (in_use_.size() > 1 && in_use_.begin()->first < number) {
      unwanted_.push_back(in_use_.extract(in_use_.begin()).mapped());
    }
  }
  if (!unwanted_.empty()) KAISO_RETURN_IF_ERROR(List());
  return Sweep();
}

Status Segments::Vouch() {
  std::scoped_lock lock(files_mutex_);
  return vouched_sequence_ == sequence_ ? Status::OK() : List();
}

std::shared_ptr<const Segment> Segments::Find(uint64_t number) const {
  std::scoped_lock lock(in_use_mutex_);
  const auto found = in_use_.find(number);
  return found == in_use_.end() ? nullptr : found->second;
}

std::shared_ptr<const Segment> Segments::Newest() const {
  std::scoped_lock lock(in_use_mutex_);
  return in_use_.empty() ? nullptr : in_use_.rbegin()->second;
}

Status Segments::ReadySpare(uint64_t frame_bytes) {
  const uint64_t least = std::max(RoundUp(frame_bytes, kPageBytes), kLeastBytes);
  const uint64_t grown = in_use_.empty() ? 0 : std::min(in_use_.rbegin()->second->bytes * kGrowth, full_size_bytes_);
  const bool suits = spare_ != nullptr && spare_->bytes >= frame_bytes;
  Status status = suits ? ListSpare() : ReplaceSpare(least, std::max(grown, least));
  if (status.ok()) pressure_ = spare_->bytes < grown ? Pressure::kCramped : Pressure::kNone;
  if (status.IsNoSpace() && spare_writer_ == nullptr && (suits || least == kLeastBytes)) pressure_ = Pressure::kFull;
  return status;
}

bool Segments::MayUseHoldBack(uint64_t frame_bytes, Claim claim) const {
  if (listing_is_stale_) return false;
  const auto held = std::ranges::count_if(in_use_, [](const auto& entry) { return entry.second->bytes < kLeastBytes; });
  return claim == Claim::kFreeing || (frame_bytes <= kHoldBackBytes && held < kMostInHoldBack);
}

Status Segments::ReplaceSpare(uint64_t least_bytes, uint64_t wanted_bytes) {
  // No file may run more than one number ahead of the listing.
  if (listing_is_stale_) KAISO_RETURN_IF_ERROR(List());
  if (std::shared_ptr<Segment> old = std::exchange(reusable_, nullptr)) {
    if (old->bytes >= wanted_bytes && old->device().tier_index == tiers_.scheme()->log_tier &&
        !old->device().leaving()) {
      const auto segment = NewSegment(old->copy, old->bytes);
      if (Recycle(*old, *segment).ok()) return MakeSpare(segment);
    }
    garbage_.push_back(std::move(old));
    Sweep().PermitUncheckedError();
  }
  return Create(least_bytes, wanted_bytes, Use::kLog);
}

std::shared_ptr<Segment> Segments::NewSegment(std::shared_ptr<Copy> copy, uint64_t bytes) const {
  const uint64_t salt = RandomWord();
  return std::make_shared<Segment>(next_number_, bytes, salt, 0, std::move(copy));
}

Status Segments::Create(uint64_t least_bytes, uint64_t wanted_bytes, Use use) {
  // A segment that is made for one large record is written once anyway.
  const Zeroing zeroing =
      least_bytes > full_size_bytes_ / 2 && least_bytes > kLeastBytes ? Zeroing::kSkip : Zeroing::kWrite;
  Status refusal;
  for (Device* device : Candidates()) {
    const uint64_t room = RoundDown(std::max<int64_t>(device->space.Room(use), 0), kPageBytes);
    // The file system may have less room than the ledger says.
    for (uint64_t bytes = std::clamp(room, least_bytes, wanted_bytes);; bytes = least_bytes) {
      const auto segment = NewSegment(std::make_shared<Copy>(*device, use), bytes);
      Status created = CreateSegmentFile(tiers_, *segment, use, zeroing);
      if (created.ok()) return MakeSpare(segment);
      if (!created.IsNoSpace()) return created;
      if (refusal.ok()) refusal = created;
      if (bytes == least_bytes) break;
    }
  }
  return refusal;
}

Status Segments::Recycle(const Segment& old, const Segment& segment) {
  System& system = tiers_.system();
  KAISO_RETURN_IF_ERROR(FromErrno(system.Rename(old.path(), segment.path()), "rename", old.path()));
  Status synced = SyncDirectory(system, SegmentDirectory(old.device()));
  // It is no garbage, since the next attempt takes the same name.
  if (!synced.ok()) RemoveFile(system, segment.path()).PermitUncheckedError();
  return synced;
}

Status Segments::MakeSpare(const std::shared_ptr<Segment>& segment) {
  if (segment->device().tier_index != tiers_.scheme()->log_tier) ++tiers_.activity().spills;
  if (spare_ != nullptr) unwanted_.push_back(spare_);
  spare_ = segment;
  spare_writer_.reset();
  ++next_number_;
  listing_is_stale_ = true;
  return ListSpare();
}

// The spare gets its writer only once it is listed.
Status Segments::ListSpare() {
  if (spare_writer_ != nullptr) return Status::OK();
  if (listing_is_stale_) KAISO_RETURN_IF_ERROR(List());
  Status opened = spare_->reader == nullptr ? spare_->OpenReader(&spare_->reader) : Status::OK();
  if (opened.ok()) opened = spare_->device().driver->Overwrite(spare_->path(), 0, &spare_writer_);
  // No retry brings a lost file back, and it held nothing.
  if (opened.IsPathNotFound() || opened.IsCorruption()) unwanted_.push_back(std::exchange(spare_, nullptr));
  return opened;
}

Status Segments::List() {
  LogListing listing{.next_number = next_number_, .synced_sequence = sequence_};
  listing.first_sequence = in_use_.empty() ? listing.synced_sequence : in_use_.begin()->second->first_sequence;
  for (const auto& [number, segment] : in_use_) listing.segments.push_back(segment);
  if (spare_ != nullptr) listing.segments.push_back(spare_);
  KAISO_RETURN_IF_ERROR(tiers_.home().Use(kLogListingName, [&](const std::string& path) {
    // A device is given up only while the stored listing has nothing on it.
    if (spare_ != nullptr && spare_->device().gone()) {
      return Status::IOError(std::exchange(spare_, nullptr)->path() + " is on a device that has failed");
    }
    Status written = WriteLogListing(tiers_, path, listing);
    if (written.IsNoSpace() && ballast_.GiveUp(path).ok()) written = WriteLogListing(tiers_, path, listing);
    ballast_.Hold(path);
    return written;
  }));
  listing_is_stale_ = false;
  vouched_sequence_ = listing.synced_sequence;

  for (; !unwanted_.empty(); unwanted_.pop_back()) {
    if (reusable_ == nullptr && unwanted_.back()->bytes == full_size_bytes_ && !unwanted_.back()->device().leaving()) {
      reusable_ = unwanted_.back();
    } else {
      garbage_.push_back(unwanted_.back());
    }
  }
  Sweep().PermitUncheckedError();
  return Status::OK();
}

Status Segments::Sweep() {
  Status failure;
  std::erase_if(garbage_, [&](const std::shared_ptr<Segment>& segment) {
    const Status removed = segment->device().gone() ? Status::OK() : RemoveFile(tiers_.system(), segment->path());
    if (!removed.ok()) failure = removed;
    return removed.ok();
  });
  return failure;
}

}  // namespace kaiso::storage
