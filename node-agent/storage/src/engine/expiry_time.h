#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

namespace kaiso::storage {

// The time by which compaction may drop values: the greatest that a durable write has carried.
// A host replays the writes that a crash took, and they must find the keys that they found before.
// Threading: any thread.
class ExpiryTime {
 public:
  const std::atomic<int64_t>& ms() const { return ms_; }

  // Writes up to this sequence number of RocksDB's have carried this time.
  void OnApplied(uint64_t sequence, int64_t time_ms) {
    std::scoped_lock lock(mutex_);
    if (time_ms <= latest_.time_ms) return;
    latest_ = {sequence, time_ms};
    Advance();
  }

  void OnDurable(uint64_t sequence) {
    std::scoped_lock lock(mutex_);
    durable_sequence_ = std::max(durable_sequence_, sequence);
    Advance();
  }

  bool AwaitsFlush() const {
    std::scoped_lock lock(mutex_);
    return ms_ < latest_.time_ms;
  }

 private:
  struct Mark {
    uint64_t sequence = 0;
    int64_t time_ms = 0;
  };

  void Advance() {
    if (held_.sequence > durable_sequence_) return;
    ms_ = (latest_.sequence <= durable_sequence_ ? latest_ : held_).time_ms;
    held_ = latest_;
  }

  mutable std::mutex mutex_;
  uint64_t durable_sequence_ = 0;
  Mark latest_;
  Mark held_;  // Stands still until it is durable, since under steady writes the latest never is.
  std::atomic<int64_t> ms_ = 0;
};

}  // namespace kaiso::storage
