#pragma once

#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "vlog/value_reads.h"

namespace kaiso::storage {

class ValuePool;

// The scan-aware part of the value cache: values that one instance's scans keep finding far apart. They wait here for
// the collector, which writes them side by side. Threading: any thread.
class ScannedValues {
 public:
  using Batch = std::vector<std::pair<Place, std::string>>;

  explicit ScannedValues(ValuePool& pool) : pool_(pool) {}
  ScannedValues(const ScannedValues&) = delete;
  ~ScannedValues() { Take(); }

  // Sees the values of neighbouring keys, as one scan has read them. It may take their records.
  void Offer(std::span<ValueRead> run);
  // They fill a chunk, or have waited long enough.
  bool IsDue();
  Batch Take();

 private:
  ValuePool& pool_;
  std::mutex mutex_;
  Batch waiting_;
  uint64_t bytes_ = 0;
  Clock::time_point since_;
};

}  // namespace kaiso::storage
