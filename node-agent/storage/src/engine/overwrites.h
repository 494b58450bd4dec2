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
  void Start(rocksdb::SequenceNumber latest) { latest_ = latest; }
  // Of the data alone. A shard's state is overwritten with each batch, whatever the load.
  void CountKeys(uint64_t keys) { keys_.fetch_add(keys, std::memory_order_relaxed); }

  void NoteFlush(const rocksdb::FlushJobInfo& flush, rocksdb::SequenceNumber latest, uint64_t memtable_bytes) {
    const auto keys = static_cast<double>(keys_.exchange(0));
    const auto writes = static_cast<double>(SubtractOrZero(latest, latest_.exchange(latest)));
    const auto flushed_writes = static_cast<double>(flush.largest_seqno - flush.smallest_seqno + 1);
    if (keys == 0 || writes == 0) return;
    const rocksdb::TableProperties& table = flush.table_properties;
    const double kept = std::min(static_cast<double>(table.num_entries + 1) / (flushed_writes * keys / writes), 1.0);
    // A flush that was forced early has had little to overwrite.
    const double bytes = static_cast<double>(table.raw_key_size + table.raw_value_size) / kept;
    const double weight = std::min(bytes / static_cast<double>(memtable_bytes), 1.0) / kMemtablesRemembered;
    share_ = share_ * (1 - weight) + (1 - kept) * weight;
  }

  double share() const { return share_; }

 private:
  static constexpr double kMemtablesRemembered = 4;

  std::atomic<uint64_t> keys_ = 0;  // Since the last flush.
  std::atomic<rocksdb::SequenceNumber> latest_ = 0;
  std::atomic<double> share_ = 0;
};

}  // namespace kaiso::storage
