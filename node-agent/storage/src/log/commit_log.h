#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/periodic.h"
#include "log/replay.h"
#include "log/segments.h"
#include "log/tally.h"

namespace kaiso::storage {

// A node's append-only sequence of records, in segments on the scheme's log tier. Its user keeps it
// within its bound by dropping old segments.
// Threading: one thread at a time for Next and Append; any thread for the rest, once Next has ended.
class CommitLog {
 public:
  static constexpr uint64_t kMaxRecordBytes = 80 * kMiB;

  // Where a record's bytes are.
  struct Place {
    uint64_t segment = 0;
    uint64_t offset = 0;
    uint64_t segment_bytes = 0;
  };

  struct Record {
    Place place;
    std::string_view bytes;
  };

  // The bound that a log gets: at most half of its device. For 0, a quarter of it, and at most 256 MiB.
  static uint64_t BoundFor(const TierSet& tiers, uint64_t asked_bytes);
  // It needs no room. Corruption if a segment is missing.
  static Status Open(TierSet& tiers, uint64_t bound_bytes, std::unique_ptr<CommitLog>* log);
  // Makes a log that is not open an empty one. Durable on OK.
  static Status Discard(TierSet& tiers);
  ~CommitLog();

  // Gives the records in order, each valid until the next call, and then none; only then are they all
  // durable, and may the log be used. A torn tail is left out. Corruption for any other damage.
  Status Next(std::optional<Record>* record);

  // Durable on OK. A failure is worth another try unless Failure is set.
  // A record that fails may be there after a crash, unless a later one has been appended.
  Status Append(std::string_view record, Claim claim, Place* place);
  // Reads part of a segment, unchecked. It must not race with dropping that segment.
  Status Read(uint64_t segment, uint64_t offset, std::span<char> buffer) const;
  // Whether a Read of the segment costs no more than its copy.
  bool IsMapped(uint64_t segment) const;
  // Drops the earlier segments, in the background. A crash may bring them back.
  void DropBefore(uint64_t segment);

  // Moves the log off the devices that are leaving, as far as others have room. The log calls it every second.
  // Durability: after a crash at any step, the listing names a whole copy of each segment.
  Status Evacuate(const std::stop_token& stop);

  Pressure pressure() const { return segments_.pressure(); }
  // Set for good once a write or sync of a frame has failed, other than for lack of space.
  Status Failure() const;

 private:
  CommitLog(TierSet& tiers, uint64_t bound_bytes);

  Status FinishReplay();
  Status WriteAt(uint64_t offset, std::string_view header, std::string_view record);
  Status Tend();
  Status Vouch();
  Periodic::Task Retried(std::function<Status(const std::stop_token&)> step);
  void AskForSpare();
  Status Remember(Status status);

  TierSet& tiers_;
  std::atomic<uint64_t> sequence_ = 0;
  Segments segments_;
  Tally tally_;

  // Until the replay ends.
  LogListing listing_;
  std::vector<std::string> leftovers_;
  std::optional<Replay> replay_;

  std::mutex evacuating_mutex_;
  std::mutex end_mutex_;             // For the next four. Only Evacuate ever competes with Append for it.
  std::shared_ptr<Segment> active_;  // Or null.
  uint64_t end_ = 0;
  std::unique_ptr<Overwriter> writer_;  // At end_, or null.
  bool has_failed_frame_ = false;       // At end_.

  std::atomic<uint64_t> spare_after_ = 0;
  std::atomic<uint64_t> drop_before_ = 0;
  mutable std::mutex failure_mutex_;
  Status failure_;
  std::optional<Periodic> tending_;
  std::optional<Periodic> vouching_;  // Apart, so that the next segment never waits for it.
  std::optional<Periodic> evacuating_;
};

}  // namespace kaiso::storage
