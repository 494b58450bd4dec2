#pragma once

#include <bitset>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/combiner.h"
#include "engine/lsm.h"
#include "vlog/buffers.h"

namespace kaiso::storage {

// A record that the collector has in hand.
struct Candidate {
  std::string_view key;
  std::string_view record;
  Place from;
  Place to;  // Its file is 0 if the value has expired.
  ValueHeader header;
};

// The writes to a vlog instance's index, in which users and the collector take turns. Beside the keys it lists the
// files that must exist, and says since when there may be deleted or expired bytes in them.
// Threading: any thread for users' writes, and one at a time for the collector's.
class Index {
 public:
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  // What users have written since the last call of TakeChanges.
  struct Changes {
    uint64_t logged_bytes = 0;
    uint64_t unlogged_writes = 0;  // Deletes and small values, which may have replaced large ones.
    bool ranges_deleted = false;

    bool operator==(const Changes&) const = default;
  };

  Index(Lsm& tree, Buffers& buffers, bool logged) : tree_(tree), buffers_(buffers), logged_(logged) {}

  // Gives the listed files, with their sizes if they are chunks.
  Status Load(std::vector<std::pair<ValueFileName, uint64_t>>* listed);

  // As Engine::Apply. Concurrent calls share their syncs. A buffer is full once it has `buffer_bytes`.
  Status Apply(std::span<const Write> writes, int64_t time_ms, uint64_t buffer_bytes);
  // What these writes add to the buffers.
  static uint64_t LoggedBytes(std::span<const Write> writes);

  Changes TakeChanges();
  Changes PeekChanges();

  // Keeps those that their keys still refer to, in key order, and notes the keys that users write from now on.
  // It waits for the users whose records are in a buffer and not yet in the index.
  Status KeepLive(std::vector<Candidate>& candidates);
  // Points those keys at their new places, or deletes them, unless a user has written them since KeepLive.
  Status Repoint(std::span<const Candidate> moved);
  Status List(const ValueFile& chunk);
  // Durability: this and all earlier writes are durable on OK, so that the files may go.
  Status Unlist(std::span<const std::shared_ptr<ValueFile>> files);

  // The earliest time at which a value was deleted or expires, among those that may still be stored.
  int64_t garbage_since_ms() const { return garbage_since_ms_; }
  // Between these two, the caller removes all garbage. It says when the first of the other values expires.
  void BeginSweep();
  Status EndSweep(int64_t earliest_expiry_ms);

 private:
  using Touched = std::bitset<size_t{1} << 16>;

  struct Request {
    std::span<const Write> writes;
    int64_t time_ms;
    std::string_view records;
    std::optional<Status> status;  // It stays empty if the caller who served it threw.
  };

  Status Commit(std::span<Request* const> requests, uint64_t buffer_bytes);
  void Note(const Write& write, int64_t* garbage_since_ms, Changes* changes);
  Status Store(std::span<const Write> writes, int64_t time_ms = 0);
  Status RequireWrites();
  Status Match(std::span<Candidate> sorted, std::vector<bool>* live);

  Lsm& tree_;
  Buffers& buffers_;
  const bool logged_;
  Combiner<Request> writers_{{.most_requests = 64, .most_rounds = 16}};

  std::mutex turn_;             // Guards the rest, and is held across I/O.
  uint32_t listed_buffer_ = 0;  // The latest.
  bool failing_ = false;
  std::unique_ptr<Touched> touched_;
  int64_t garbage_in_sweep_ms_ = kNever;
  std::atomic<int64_t> garbage_since_ms_ = kNever;

  std::mutex changes_mutex_;
  Changes changes_;
};

}  // namespace kaiso::storage
