#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "log/ballast.h"
#include "log/listing.h"

namespace kaiso::storage {

// How the last search for a segment went.
enum class Pressure : uint8_t {
  kNone,
  kCramped,  // It had to be smaller than was wanted.
  kFull,     // There was no room for even the smallest, or only in the hold-back.
};

// How far an append may go for room on a full node.
enum class Claim : uint8_t {
  kOrdinary,  // Small records may use a little of a device's hold-back.
  kFreeing,   // It lets a segment be dropped, so it may use more.
};

// Places, lists, reuses and removes a commit log's segments. It keeps the next one ready and listed, so
// that moving on to it needs no I/O. Threading: any thread. Whatever fails may be tried again.
class Segments {
 public:
  // Segments start this small, so that an idle log is, and grow to a sixteenth of the bound.
  static constexpr uint64_t kLeastBytes = 64 * kKiB;

  // `sequence` is that of the log's next frame. All frames before it are synced.
  Segments(TierSet& tiers, uint64_t bound_bytes, const std::atomic<uint64_t>& sequence);

  // Takes over a replayed listing. The segments after `active`, which may be null, hold no frame.
  void Adopt(LogListing listing, const std::shared_ptr<Segment>& active);

  // Puts the next segment in use, with room for the frame.
  Status Advance(uint64_t frame_bytes, Claim claim, std::shared_ptr<Segment>* segment,
                 std::unique_ptr<Overwriter>* writer);
  // Readies a segment to follow this one, unless that has been done; or to follow any, if the last search failed.
  Status PrepareAfter(uint64_t number);
  // Durable on OK. The segment in use stays. It also tries again to remove files that could not be.
  Status DropBefore(uint64_t number);
  // Has the listing vouch for every frame so far.
  Status Vouch();

  // Whether the segment's device is leaving, and another could take it.
  bool MustLeave(const Segment& segment) const;
  // These two are for one thread at a time. After the first, Advance goes to a device that stays.
  Status ReplaceLeavingSpare();
  // Copies one segment that must leave, other than the newest, and lists the copy in its place.
  Status MoveOne(bool* moved);

  // Null if it is not in use. These three never wait for I/O.
  std::shared_ptr<const Segment> Find(uint64_t number) const;
  std::shared_ptr<const Segment> Newest() const;
  Pressure pressure() const { return pressure_; }

 private:
  Status ReadySpare(uint64_t frame_bytes);
  bool MayUseHoldBack(uint64_t frame_bytes, Claim claim) const;
  Status ReplaceSpare(uint64_t least_bytes, uint64_t wanted_bytes);
  Devices Candidates() const;
  Device* Refuge() const;
  std::shared_ptr<Segment> NewSegment(std::shared_ptr<Copy> copy, uint64_t bytes) const;
  Status Create(uint64_t least_bytes, uint64_t wanted_bytes, Use use);
  Status Recycle(const Segment& old, const Segment& segment);
  Status MakeSpare(const std::shared_ptr<Segment>& segment);
  Status ListSpare();
  Status List();
  Status Sweep();

  TierSet& tiers_;
  const uint64_t full_size_bytes_;
  const std::atomic<uint64_t>& sequence_;
  std::atomic<Pressure> pressure_ = Pressure::kNone;

  std::mutex files_mutex_;  // Held across I/O.
  uint64_t next_number_ = 1;
  bool listing_is_stale_ = false;  // It lacks the spare.
  uint64_t vouched_sequence_ = 0;
  std::shared_ptr<Segment> spare_;
  std::unique_ptr<Overwriter> spare_writer_;
  std::vector<std::shared_ptr<Segment>> unwanted_;  // Perhaps still listed.
  std::shared_ptr<Segment> reusable_;               // Unlisted.
  std::vector<std::shared_ptr<Segment>> garbage_;   // Unlisted, and yet to be removed.
  Ballast ballast_;

  mutable std::mutex in_use_mutex_;  // A change needs both mutexes.
  std::map<uint64_t, std::shared_ptr<Segment>> in_use_;
};

}  // namespace kaiso::storage
