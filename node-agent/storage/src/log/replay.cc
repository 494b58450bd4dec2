#include "log/replay.h"

#include <algorithm>
#include <cstring>
#include <format>

namespace kaiso::storage {

Status Replay::Next(std::optional<std::string_view>* record) {
  record->reset();
  for (; index_ < listing_.segments.size(); ++index_) {
    const std::shared_ptr<Segment>& segment = listing_.segments[index_];
    if (reader_ == nullptr) {
      KAISO_RETURN_IF_ERROR(segment->OpenReader(&reader_));
      segment->first_sequence = sequence_;
      offset_ = 0;
      window_.clear();
    }
    KAISO_RETURN_IF_ERROR(NextInSegment(segment, record));
    if (*record) return Status::OK();
    reader_.reset();
  }
  return sequence_ < listing_.synced_sequence ? Damage() : Status::OK();
}

Status Replay::NextInSegment(const std::shared_ptr<Segment>& segment, std::optional<std::string_view>* record) {
  for (uint64_t at = offset_; at < segment->bytes; at += kFrameAlignment) {
    std::string_view bytes;
    KAISO_RETURN_IF_ERROR(View(*segment, at, sizeof(FrameHeader), &bytes));
    FrameHeader header{};
    std::memcpy(&header, bytes.data(), sizeof(header));
    if (header.sequence < sequence_ || header.record_bytes > segment->bytes - at - sizeof(header)) continue;
    if (header.seal != header.SealAt(segment->salt, at)) continue;
    if (header.sequence > sequence_) return Damage();
    KAISO_RETURN_IF_ERROR(View(*segment, at + sizeof(header), header.record_bytes, &bytes));
    if (at != offset_ || !header.Describes(bytes)) continue;
    *record = bytes;
    last_ = {segment, at, header.record_bytes};
    offset_ += FrameBytes(header.record_bytes);
    ++sequence_;
    break;
  }
  return Status::OK();
}

Status Replay::View(const Segment& segment, uint64_t offset, uint64_t size, std::string_view* bytes) {
  if (const std::string_view mapped = reader_->mapped(); offset + size <= mapped.size()) {
    *bytes = mapped.substr(offset, size);
    return Status::OK();
  }
  if (offset < window_offset_ || offset + size > window_offset_ + window_.size()) {
    window_offset_ = offset;
    window_.resize(std::min(std::max(size, kMiB), segment.bytes - offset));
    KAISO_RETURN_IF_ERROR(reader_->Read(offset, window_));
  }
  *bytes = std::string_view(window_).substr(offset - window_offset_, size);
  return Status::OK();
}

// The lost frame either followed the last one or began the next segment.
Status Replay::Damage() const {
  std::string place;
  auto next = listing_.segments.begin();
  if (last_.segment != nullptr) {
    place = std::format(" after byte {} of {}", last_.offset + FrameBytes(last_.record_bytes), last_.segment->path());
    next = std::ranges::find(listing_.segments, last_.segment) + 1;
  }
  if (next != listing_.segments.end() && next <= listing_.segments.begin() + static_cast<ptrdiff_t>(index_)) {
    place += std::format("{} at the start of {}", place.empty() ? "" : " or", (*next)->path());
  }
  return Status::Corruption(
      std::format("the commit log is damaged{}: record {} was synced, and cannot be read", place, sequence_));
}

}  // namespace kaiso::storage
