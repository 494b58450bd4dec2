#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/events.h"
#include "tier/heat_record.h"
#include "tier/stored_file.h"

namespace kaiso::storage {

class BlockCache;

// The node's finished tables, and their cached copies and blocks.
//
// A copy lives at <device>/cache/<unique ID>.sst. File numbers repeat and unique IDs do
// not, so a copy found at start-up can only ever be given to the table that it came from.
// Threading: any thread. No I/O happens under its lock.
class Tables {
 public:
  Tables(System& system, Events& events);
  ~Tables();

  BlockCache& blocks() const { return *blocks_; }
  HeatRecord& heat() { return heat_; }

  // For what should not wait for the next round of moves. Set it before any instance is opened.
  void SetMoverCall(std::function<void()> call) { call_mover_ = std::move(call); }
  void CallMover() const { call_mover_(); }

  // Finds the device's copies. They wait, charged but unused, for Identify.
  Status LoadCache(Device& device);
  // Removes the copies that no table has claimed.
  void DropUnclaimed();
  // Lets go of the copies on a device that has been left out, without any I/O.
  void Abandon(const Device& device);
  // Removes what is left of those copies, before the device rejoins.
  Status ClearCache(const Device& device);
  // The same, for a device that is removed.
  Status RemoveCache(const Device& device);

  void Add(const std::shared_ptr<StoredFile>& table);
  void Remove(const std::shared_ptr<StoredFile>& table);
  std::vector<std::shared_ptr<StoredFile>> All() const;
  HeatRecord::Identified Identified() const;

  // Makes the table cacheable, and gives it its copy and its heat from before a restart.
  void Identify(const std::shared_ptr<StoredFile>& table, const std::string& unique_id);
  // Where its copy would lie. Empty unless the table is cacheable.
  std::string CachePath(const std::shared_ptr<StoredFile>& table, const Device& device) const;

  // Serves the table from a copy at `path`, which is CachePath, or removes that if the table has gone.
  void Install(const std::shared_ptr<StoredFile>& table, std::shared_ptr<Copy> copy, const std::string& path);
  void Evict(const std::shared_ptr<StoredFile>& table);
  // Evicts an unclaimed copy, or else the coldest copy or segment of blocks, and last of all those within a least
  // share. False when the device has none.
  bool EvictOne(const Device& device);

  uint64_t evictions() const { return evictions_; }

 private:
  struct Unclaimed {
    std::shared_ptr<Copy> copy;
    uint64_t size;
  };

  void Discard(const std::shared_ptr<Copy>& copy, const std::string& unique_id);

  System& system_;
  const std::unique_ptr<BlockCache> blocks_;
  HeatRecord heat_;
  std::function<void()> call_mover_ = [] {};
  mutable std::mutex mutex_;
  std::unordered_map<std::shared_ptr<StoredFile>, std::string> unique_ids_;  // Empty until identified.
  std::set<std::string> ids_in_use_;
  std::multimap<std::string, Unclaimed> unclaimed_;
  std::atomic<uint64_t> evictions_ = 0;
};

}  // namespace kaiso::storage
