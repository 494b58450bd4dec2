#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "plan/collection.h"
#include "vlog/census.h"
#include "vlog/index.h"
#include "vlog/scanned_values.h"

namespace kaiso::storage {

class ValuePool;

// Moves an instance's live records into new chunks: out of buffers, out of chunks that are mostly garbage, and
// together if they are scanned together.
//
// Durability: a chunk is synced and listed before a key refers to it. A file is deleted only once the index durably
// refers to it no more. A failure at any step leaves garbage at worst.
// Threading: any thread. One works at a time.
class Collector {
 public:
  struct Parts {
    ValuePool& pool;
    Folder& folder;
    Lsm& tree;
    Index& index;
    Buffers& buffers;
    ValueFiles& files;
  };

  explicit Collector(const Parts& parts) : the_(parts), scanned_(parts.pool) {}
  ~Collector();

  // Ends the work under way soon, and for good.
  void Stop() { stopped_ = true; }

  // For the pool's threads. Does one piece of what is due, and says whether it did. It logs failures.
  bool TryStep();
  Status WorkOff();
  // Leaves no garbage from before the call.
  Status Sweep();
  // Empties the buffers, and runs `use` while no file is added by a move or deleted.
  Status WhileStill(const std::function<Status()>& use);
  // How much of a file must be sound.
  Status WholeBytesOf(const ValueFile& file, uint64_t* bytes);

  // Of the live values of data keys in [start, end), with those that were written since they were last counted.
  // `index_share` is the range's part of the index. It does no I/O.
  uint64_t Estimate(std::string_view start, std::string_view end, double index_share) const;
  // Of the buffers that have yet to be emptied.
  uint64_t buffer_bytes() const { return buffer_bytes_; }
  void CountBuffered(uint64_t bytes);
  void CountRead() {
    if (!was_read_.load(std::memory_order_relaxed)) was_read_ = true;
  }
  ScannedValues& scanned() { return scanned_; }
  // Counts the files that the instance opened with.
  void Begin();

 private:
  using FileList = std::vector<std::shared_ptr<ValueFile>>;

  // These need work_mutex_.
  Status Step(bool* worked);
  void NoteChanges();
  FileList SoundFiles(bool chunks) const;
  CollectionInput Survey() const;
  bool BuffersAreDue();
  bool SweepIsDue() const;
  Status BeginSweep();
  Status GoOnSweeping();
  Status TakeCensus();
  Status Reclaim();
  Status EmptyBuffers();
  Status Evacuate(const FileList& victims, std::atomic<uint64_t>& moved_bytes);
  Status Gather(const ValueFile& victim, std::deque<std::string>& bytes, std::vector<Candidate>& candidates);
  Status Rewrite(std::vector<Candidate>& candidates, std::atomic<uint64_t>& moved_bytes, bool replacing);
  Status Regroup();
  Status DeleteEmptied();
  void Account();
  void RecountBuffers();

  const Parts the_;
  ScannedValues scanned_;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> was_read_ = false;
  std::atomic<uint64_t> buffer_bytes_ = 0;

  std::mutex work_mutex_;
  bool counted_ = false;       // There has been a census.
  uint32_t last_counted_ = 0;  // The newest file then.
  Clock::time_point next_census_;
  uint64_t doubtful_bytes_ = 0;
  Clock::time_point written_at_ = Clock::now();
  bool emptying_ = false;  // Buffers are being reclaimed, down to the lower mark.
  FileList emptied_;       // The index refers to them no more, though perhaps not durably.
  std::set<uint32_t> damaged_;
  std::optional<std::set<uint32_t>> to_sweep_;
  int64_t garbage_after_sweep_ms_ = 0;
  bool swept_buffers_ = false;  // False if the last sweep had no room for their values.
  std::optional<Clock::time_point> swept_at_;
  Clock::duration sweep_took_{};
  Clock::time_point next_try_;  // After a failure.
  Clock::time_point rests_until_;
  bool failing_ = false;
  uint64_t garbage_bytes_ = 0;  // These two are its parts of shared totals.
  std::map<std::shared_ptr<StoredFile>, uint64_t> logical_bytes_;

  mutable std::mutex census_mutex_;  // With work_mutex_ for writing; either for reading.
  Census census_;
  std::atomic<uint64_t> uncounted_bytes_ = 0;
};

}  // namespace kaiso::storage
