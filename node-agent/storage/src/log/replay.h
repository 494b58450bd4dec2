#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "log/frame.h"
#include "log/listing.h"

namespace kaiso::storage {

// Reads a log's frames in order, and sets each segment's first_sequence.
//
// A frame is written only once the one before it is synced. So a frame that cannot be read is a torn
// tail if no header of a later frame exists anywhere and neither listing nor tally vouches for it.
// Otherwise it is damage. Threading: one thread at a time.
class Replay {
 public:
  struct Frame {
    std::shared_ptr<Segment> segment;
    uint64_t offset = 0;
    uint64_t record_bytes = 0;
  };

  explicit Replay(LogListing listing) : listing_(std::move(listing)), sequence_(listing_.first_sequence) {}

  // Gives the next record, valid until the next call, or none at the end of the log.
  Status Next(std::optional<std::string_view>* record);

  // The frame of the last record that was given. Its segment is null if there was none.
  const Frame& last() const { return last_; }
  uint64_t next_sequence() const { return sequence_; }
  bool last_is_known_synced() const { return sequence_ <= listing_.synced_sequence; }

 private:
  Status NextInSegment(const std::shared_ptr<Segment>& segment, std::optional<std::string_view>* record);
  Status View(const Segment& segment, uint64_t offset, uint64_t size, std::string_view* bytes);
  Status Damage() const;

  const LogListing listing_;
  uint64_t sequence_;
  size_t index_ = 0;
  uint64_t offset_ = 0;
  Frame last_;

  std::unique_ptr<Reader> reader_;  // Its own, so that no page stays mapped afterwards.
  std::string window_;
  uint64_t window_offset_ = 0;
};

}  // namespace kaiso::storage
