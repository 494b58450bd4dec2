#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "tier/activity.h"
#include "tier/device.h"
#include "tier/range_heat.h"

namespace kaiso::storage {

class BlockIndex;
std::shared_ptr<BlockIndex> NewBlockIndex();

// A file's bytes on one device. They stay readable, and charged, while anyone holds
// the copy, even after its name is gone.
struct Copy {
  Copy(Device& its_device, Use use) : device(its_device), charge(its_device.space, use) {}

  Device& device;
  Charge charge;
  std::unique_ptr<Reader> reader;  // Tables only; set once.
};

// One file with all of its hard links: a home, and perhaps a cached copy on a faster tier.
class StoredFile {
 public:
  StoredFile(FileKind its_kind, KeyspaceActivity& keyspace) : kind(its_kind), keyspace_(&keyspace) {}

  KeyspaceActivity& keyspace() const { return *keyspace_; }

  void SetKeyspace(KeyspaceActivity& keyspace) {
    std::scoped_lock lock(mutex_);
    keyspace_ = &keyspace;
    CountHome();
  }

  // Its instance's device in each tier.
  DeviceByTier devices() const {
    std::scoped_lock lock(mutex_);
    return devices_;
  }

  // For a chunk, the devices of the last data tier on any of which it may lie.
  Devices stripes() const {
    std::scoped_lock lock(mutex_);
    return stripes_;
  }

  void SetDevices(const DeviceByTier& devices, Devices stripes) {
    std::scoped_lock lock(mutex_);
    devices_ = devices;
    stripes_ = std::move(stripes);
  }

  std::shared_ptr<Copy> home() const {
    std::scoped_lock lock(mutex_);
    return home_;
  }

  std::shared_ptr<Copy> cached() const {
    std::scoped_lock lock(mutex_);
    return cached_;
  }

  // The copy to read from.
  std::shared_ptr<Copy> Nearest(bool* is_cached) const {
    std::scoped_lock lock(mutex_);
    *is_cached = cached_ != nullptr;
    return *is_cached ? cached_ : home_;
  }

  // These return the copy that was replaced.
  std::shared_ptr<Copy> SwapHome(std::shared_ptr<Copy> copy) {
    std::scoped_lock lock(mutex_);
    if (home_ != nullptr) home_->charge.CountIn(nullptr);
    home_.swap(copy);
    CountHome();
    return copy;
  }

  std::shared_ptr<Copy> SwapCached(std::shared_ptr<Copy> copy) {
    std::scoped_lock lock(mutex_);
    return std::exchange(cached_, std::move(copy));
  }

  // For sums by level: most of an unopened instance's bytes are in its last.
  int LevelOrLast() const { return level == kUnknownLevel ? kLastLevel : level.load(); }

  // Gives a table's home its reader, unless it has one.
  Status OpenHome() {
    std::scoped_lock lock(links_mutex);
    const std::shared_ptr<Copy> copy = home();
    if (copy->reader != nullptr) return Status::OK();
    if (links.empty()) return Status::Aborted("the table has been deleted");
    return copy->device.driver->Open(JoinPath(copy->device.path, links.front()), kind, size, &copy->reader);
  }

  const FileKind kind;
  const Clock::time_point created = Clock::now();
  std::atomic<uint64_t> size = 0;
  std::atomic<uint64_t> logical_bytes = 0;  // Known with its unique ID.
  std::atomic<int> level = kUnknownLevel;
  // Of the vlog engine: an index table, which counts as L0, and a chunk, which counts as the last level.
  std::atomic<bool> pinned = false;
  std::atomic<bool> holds_values = false;
  std::atomic<uint64_t> recent_reads = 0;  // Not yet counted in `heat`.
  std::atomic<double> heat = 0;
  // The part of it that came from a compaction's inputs, and the part of that which they had inherited in turn.
  // Where tables are soon replaced, the second is most of the heat, and a copy would not last long enough to pay.
  std::atomic<double> inherited_heat = 0;
  std::atomic<double> unearned_heat = 0;
  RangeHeat ranges;
  std::atomic<bool> cacheable = false;  // Its unique ID is known.

  // Tables only: the cached blocks of its data, and those of the index, filter and footer that follow it.
  const std::shared_ptr<BlockIndex> blocks = kind == FileKind::kTable ? NewBlockIndex() : nullptr;
  const std::shared_ptr<BlockIndex> tail = kind == FileKind::kTable ? NewBlockIndex() : nullptr;
  std::atomic<uint64_t> tail_offset = 0;  // Known with its unique ID.

  // Held across any I/O that changes the file's names or its home. Reads never take it.
  std::mutex links_mutex;
  std::vector<std::string> links;  // "<directory>/<name>" under the home's device. Empty once deleted.

 private:
  void CountHome() {
    if (kind == FileKind::kTable) home_->charge.CountIn(&keyspace().table_bytes[home_->device.tier_index]);
  }

  std::atomic<KeyspaceActivity*> keyspace_;
  mutable std::mutex mutex_;
  DeviceByTier devices_{};
  Devices stripes_;
  std::shared_ptr<Copy> home_;
  std::shared_ptr<Copy> cached_;
};

}  // namespace kaiso::storage
