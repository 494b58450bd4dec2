#pragma once

#include <rocksdb/listener.h>

#include <algorithm>
#include <atomic>

#include "base/units.h"

namespace kaiso::storage {

// The share of an instance's writes that later ones replace within a memtable, which tells how skewed they are.
// Threading: any thread.
class Overwrites {
 public:
  // Of the data alone. A shard's state is overwritten with each batch, whatever the load.
  void CountKeys(uint64_t keys) { keys_.fetch_add(keys, std::memory_order_relaxed); }

  void NoteFlush(const rocksdb::FlushJobInfo& flush, rocksdb::SequenceNumber latest) {
    const auto keys = static_cast<double>(keys_.exchange(0));
    const auto writes = static_cast<double>(SubtractOrZero(latest, latest_.exchange(latest)));
    const auto flushed_writes = static_cast<double>(flush.largest_seqno - flush.smallest_seqno + 1);
    if (keys == 0 || writes == 0) return;
    const double kept = static_cast<double>(flush.table_properties.num_entries) / (flushed_writes * keys / writes);
    share_ = (share_ + std::max(1 - kept, 0.0)) / 2;
  }

  double share() const { return share_; }

 private:
  std::atomic<uint64_t> keys_ = 0;  // Since the last flush.
  std::atomic<rocksdb::SequenceNumber> latest_ = 0;
  std::atomic<double> share_ = 0;
};

}  // namespace kaiso::storage
