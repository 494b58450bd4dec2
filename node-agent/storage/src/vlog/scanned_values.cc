#include "vlog/scanned_values.h"

#include "vlog/value_pool.h"

namespace kaiso::storage {
namespace {

constexpr size_t kLeastRun = 8;
// A run is scattered if it takes a read for every so many values.
constexpr size_t kValuesPerRead = 3;
// A larger value is worth a read of its own.
constexpr uint64_t kMostRegroupedBytes = 16 * kKiB;
constexpr auto kLongestWait = std::chrono::seconds(5);

bool MayMove(const ValueRead& read) {
  return read.status.ok() && read.file->name.is_chunk && read.place.size <= kMostRegroupedBytes;
}

}  // namespace

void ScannedValues::Offer(std::span<ValueRead> run) {
  size_t values = 0;
  size_t reads = 0;
  size_t seen_before = 0;
  uint64_t bytes = 0;
  const ValueRead* last = nullptr;
  for (const ValueRead& read : run) {
    if (!MayMove(read)) continue;
    ++values;
    bytes += read.place.size;
    if (last == nullptr || !AreNeighbours(last->place, read.place)) ++reads;
    last = &read;
  }
  if (values < kLeastRun || reads * kValuesPerRead < values) return;
  for (const ValueRead& read : run) seen_before += MayMove(read) && pool_.cache().NoteScanned(read) ? 1 : 0;
  // One pass over a keyspace, such as an export's, must not rewrite it.
  if (2 * seen_before < values || !pool_.cache().Hold(bytes)) return;
  std::scoped_lock lock(mutex_);
  if (waiting_.empty()) since_ = Clock::now();
  for (ValueRead& read : run) {
    if (MayMove(read)) waiting_.emplace_back(read.place, std::move(read.record));
  }
  bytes_ += bytes;
  if (bytes_ >= pool_.cache().regroup_bytes()) pool_.Wake();
}

bool ScannedValues::IsDue() {
  std::scoped_lock lock(mutex_);
  return !waiting_.empty() && (bytes_ >= pool_.cache().regroup_bytes() || Clock::now() - since_ >= kLongestWait);
}

ScannedValues::Batch ScannedValues::Take() {
  std::scoped_lock lock(mutex_);
  pool_.cache().Release(std::exchange(bytes_, 0));
  return std::exchange(waiting_, {});
}

}  // namespace kaiso::storage
