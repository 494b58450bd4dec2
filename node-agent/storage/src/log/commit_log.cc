#include "log/commit_log.h"

#include <algorithm>
#include <array>
#include <format>
#include <utility>

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMostDefaultBytes = 256 * kMiB;
constexpr std::array<char, kFrameAlignment> kZeros{};

CommitLog::Place PlaceOf(const Segment& segment, uint64_t frame_offset) {
  return {segment.number, frame_offset + sizeof(FrameHeader), segment.bytes};
}

}  // namespace

uint64_t CommitLog::BoundFor(const TierSet& tiers, uint64_t asked_bytes) {
  uint64_t capacity = 0;
  for (const Device* device : tiers.DevicesOf(tiers.scheme()->log_tier)) {
    capacity = std::max(capacity, device->space.capacity());
  }
  return asked_bytes == 0 ? std::min(capacity / 4, kMostDefaultBytes) : std::min(capacity / 2, asked_bytes);
}

CommitLog::CommitLog(TierSet& tiers, uint64_t bound_bytes)
    : tiers_(tiers), segments_(tiers, bound_bytes, sequence_), tally_(tiers.system()) {}

Status CommitLog::Open(TierSet& tiers, uint64_t bound_bytes, std::unique_ptr<CommitLog>* log) {
  std::unique_ptr<CommitLog> opened(new CommitLog(tiers, bound_bytes));
  const auto read = [&](const std::string& path) {
    KAISO_RETURN_IF_ERROR(ReadLogListing(tiers, path, &opened->listing_, &opened->leftovers_));
    return opened->tally_.AddTo(path, &opened->listing_);
  };
  KAISO_RETURN_IF_ERROR(tiers.home().Use(kLogListingName, read));
  opened->replay_.emplace(opened->listing_);
  *log = std::move(opened);
  return Status::OK();
}

Status CommitLog::Discard(TierSet& tiers) {
  return tiers.home().Use(kLogListingName, [&](const std::string& path) { return ClearLogListing(tiers, path); });
}

CommitLog::~CommitLog() {
  evacuating_.reset();
  vouching_.reset();
  tending_.reset();
  if (replay_ || !Failure().ok()) return;
  // So that damage to the last record is not taken for a torn tail.
  segments_.DropBefore(drop_before_).PermitUncheckedError();
  segments_.Vouch().PermitUncheckedError();
}

Status CommitLog::Next(std::optional<Record>* record) {
  record->reset();
  if (!replay_) return Status::OK();
  std::optional<std::string_view> bytes;
  KAISO_RETURN_IF_ERROR(replay_->Next(&bytes));
  if (!bytes) return FinishReplay();
  *record = {PlaceOf(*replay_->last().segment, replay_->last().offset), *bytes};
  return Status::OK();
}

Status CommitLog::FinishReplay() {
  const Replay::Frame& last = replay_->last();
  sequence_ = replay_->next_sequence();
  active_ = last.segment;
  if (active_ != nullptr) end_ = last.offset + FrameBytes(last.record_bytes);
  // A killed process, or a failed sync, may have left the last frame readable but not durable.
  if (!replay_->last_is_known_synced()) {
    std::string frame(sizeof(FrameHeader) + last.record_bytes, '\0');
    KAISO_RETURN_IF_ERROR(active_->reader->Read(last.offset, frame));
    KAISO_RETURN_IF_ERROR(WriteAt(last.offset, {}, frame));
  }
  for (const std::string& path : leftovers_) KAISO_RETURN_IF_ERROR(RemoveFile(tiers_.system(), path));
  segments_.Adopt(std::move(listing_), active_);
  replay_.reset();
  tending_.emplace(1s, Retried([this](const std::stop_token&) { return Tend(); }));
  vouching_.emplace(1s, Retried([this](const std::stop_token&) { return Vouch(); }));
  if (active_ != nullptr) AskForSpare();
  evacuating_.emplace(1s, Retried([this](const std::stop_token& stop) { return Evacuate(stop); }));
  return Status::OK();
}

Status CommitLog::Append(std::string_view record, Claim claim, Place* place) {
  if (replay_) return Status::InvalidArgument("the commit log has not been read to its end");
  if (record.size() > kMaxRecordBytes) {
    return Status::InvalidArgument(
        std::format("a record of {} bytes is past the commit log's limit of {}", record.size(), kMaxRecordBytes));
  }
  std::scoped_lock lock(end_mutex_);
  KAISO_RETURN_IF_ERROR(Failure());
  // That frame may be whole, and must not stand in for one that goes to the next segment.
  if (has_failed_frame_) {
    KAISO_RETURN_IF_ERROR(WriteAt(end_, {kZeros.data(), kZeros.size()}, {}));
    writer_.reset();
    has_failed_frame_ = false;
  }
  const uint64_t frame_bytes = FrameBytes(record.size());
  if (active_ == nullptr || end_ + frame_bytes > active_->bytes) {
    // If the background is behind, the room that it would free may be needed now.
    segments_.DropBefore(drop_before_).PermitUncheckedError();
    KAISO_RETURN_IF_ERROR(segments_.Advance(frame_bytes, claim, &active_, &writer_));
    end_ = 0;
  }
  has_failed_frame_ = true;
  KAISO_RETURN_IF_ERROR(WriteAt(end_, FrameHeader::For(record, sequence_, active_->salt, end_).bytes(), record));
  has_failed_frame_ = false;
  *place = PlaceOf(*active_, end_);
  end_ += frame_bytes;
  ++sequence_;
  tiers_.activity().log_appends.fetch_add(1, std::memory_order_relaxed);
  AskForSpare();
  return Status::OK();
}

Status CommitLog::WriteAt(uint64_t offset, std::string_view header, std::string_view record) {
  Device& device = active_->device();
  std::unique_ptr<Overwriter> writer = std::move(writer_);  // Only success gives it back.
  if (writer == nullptr) KAISO_RETURN_IF_ERROR(device.driver->Overwrite(active_->path(), offset, &writer));
  const uint64_t bytes = header.size() + record.size();
  const std::string_view padding(kZeros.data(), RoundUp(bytes, kFrameAlignment) - bytes);
  const WriterMeter::Scope timed(tiers_.activity().log_writers);
  tiers_.activity().log_bytes.fetch_add(bytes, std::memory_order_relaxed);
  Status status = device.Admit(Urgency::kLog, bytes + padding.size(), [&] {
    for (const std::string_view part : {header, record, padding}) KAISO_RETURN_IF_ERROR(writer->Append(part));
    return Status::OK();
  });
  if (status.ok()) status = device.Admit(Urgency::kLog, 0, [&] { return writer->Sync(); });
  if (status.ok()) writer_ = std::move(writer);
  return Remember(status);
}

// Not at once, so that a nearly empty log is one small file, and a dropped file is there to be reused.
void CommitLog::AskForSpare() {
  if (end_ < active_->bytes / 4 || spare_after_ == active_->number) return;
  spare_after_ = active_->number;
  tending_->Wake();
}

Status CommitLog::Tend() {
  if (!Failure().ok()) return Status::OK();
  const uint64_t spare_after = spare_after_;  // First, so that a drop asked for earlier comes earlier.
  const Status dropped = segments_.DropBefore(drop_before_);
  const Status prepared = segments_.PrepareAfter(spare_after);
  return dropped.ok() ? prepared : dropped;
}

Status CommitLog::Vouch() {
  const uint64_t sequence = sequence_;
  const std::shared_ptr<const Segment> newest = segments_.Newest();
  if (newest == nullptr) return Status::OK();
  return tiers_.home().Use(kLogListingName,
                           [&](const std::string& path) { return tally_.Vouch(path, sequence, *newest); });
}

Status CommitLog::Evacuate(const std::stop_token& stop) {
  if (!Failure().ok() || std::ranges::none_of(tiers_.devices(), &Device::leaving)) return Status::OK();
  std::scoped_lock evacuating(evacuating_mutex_);
  KAISO_RETURN_IF_ERROR(segments_.ReplaceLeavingSpare());
  {
    std::scoped_lock lock(end_mutex_);
    if (active_ != nullptr && !has_failed_frame_ && segments_.MustLeave(*active_)) {
      KAISO_RETURN_IF_ERROR(segments_.Advance(0, Claim::kOrdinary, &active_, &writer_));
      end_ = 0;
    }
  }
  for (bool moved = true; moved && !stop.stop_requested();) KAISO_RETURN_IF_ERROR(segments_.MoveOne(&moved));
  return Status::OK();
}

// Upkeep touches no frame, so its failures harm none. Lack of space shows as pressure instead.
Periodic::Task CommitLog::Retried(std::function<Status(const std::stop_token&)> step) {
  return [this, run = std::move(step), was_failing = false](const std::stop_token& stop) mutable {
    const Status status = run(stop);
    const bool fails = !status.ok() && !status.IsNoSpace();
    if (!std::exchange(was_failing, fails) && fails) {
      tiers_.events().Add(Severity::kWarning, "the commit log's upkeep will try again: " + MessageOf(status));
    }
  };
}

Status CommitLog::Read(uint64_t segment, uint64_t offset, std::span<char> buffer) const {
  const std::shared_ptr<const Segment> found = segments_.Find(segment);
  if (found == nullptr) return Status::NotFound(std::format("the commit log has no segment {}", segment));
  found->device().reads.fetch_add(1, std::memory_order_relaxed);
  return found->reader->Read(offset, buffer);
}

bool CommitLog::IsMapped(uint64_t segment) const {
  const std::shared_ptr<const Segment> found = segments_.Find(segment);
  return found != nullptr && !found->reader->mapped().empty();
}

void CommitLog::DropBefore(uint64_t segment) {
  drop_before_ = segment;
  tending_->Wake();
}

Status CommitLog::Failure() const {
  std::scoped_lock lock(failure_mutex_);
  return failure_;
}

// A second sync could report success for pages that the first one lost.
Status CommitLog::Remember(Status status) {
  if (status.ok() || status.IsNoSpace()) return status;
  std::scoped_lock lock(failure_mutex_);
  if (failure_.ok()) failure_ = status;
  return status;
}

}  // namespace kaiso::storage
