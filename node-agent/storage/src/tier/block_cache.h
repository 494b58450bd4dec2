#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/events.h"
#include "base/periodic.h"
#include "tier/block_store.h"

namespace kaiso::storage {

// The node's cached blocks: a store on each device, and an index in each table.
//
// A data block is named by its table's unique ID, so one found at start-up can only be given to the
// table that it came from. A table's tail, which holds its index and filter, is needed before that ID
// is known. It is named by the table's path and size, and RocksDB checks the ID in it against the manifest.
// Threading: any thread. Readers use only `slots` and their own table's index.
class BlockCache {
 public:
  // A tail that was found at start-up may go only to a table that was there too.
  enum class TailClaim : uint8_t { kFound, kNew };

  BlockCache(System& system, Events& events) : system_(system), events_(events) {}

  System& system() const { return system_; }
  Events& events() const { return events_; }
  Slots& slots() { return slots_; }

  // From then on, segments are written as soon as they are full. Call it at most once, before any table is read.
  void StartWriter();
  void WakeWriter();
  // These two are those of BlockStore, for all stores.
  void Write();
  void Flush();

  // A store lives as long as the cache.
  BlockStore& StoreOn(Device& device);
  BlockStore* FindStore(const Device& device) const;  // Or null.
  std::vector<BlockStore*> Stores() const;

  // Takes in a segment at start-up. Its blocks wait for their tables. On failure, the caller removes the file.
  Status Load(Device& device, const std::string& name);
  // These give a table its blocks from before a restart, and let it have more.
  void Claim(StoredFile& table, const std::string& unique_id);
  void ClaimTail(StoredFile& table, const std::string& link, TailClaim claim);
  void DropUnclaimed();
  // The table has gone.
  void Forget(StoredFile& table);
  // For the rest of the table's life, its tail is read from its home. False if none was cached.
  bool DistrustTail(StoredFile& table);
  std::shared_ptr<BlockIndex> IndexOf(uint64_t owner) const;  // Or null.

  // Holds every block against its table's rules, and tells the stores what their segments are worth.
  void Survey();
  // Of indexes, counts and unwritten segments.
  uint64_t memory_bytes() const;

  // What those may take. It bounds the size of the cache.
  std::atomic<uint64_t> most_memory_bytes = 0;

 private:
  void Claim(const std::shared_ptr<BlockIndex>& index, uint64_t owner);
  void Forget(BlockIndex& index);

  System& system_;
  Events& events_;
  Slots slots_;

  mutable std::mutex stores_mutex_;
  std::map<DeviceIndex, std::unique_ptr<BlockStore>> stores_;

  mutable std::mutex owners_mutex_;  // Taken before any store's or index's own.
  std::unordered_map<uint64_t, std::shared_ptr<BlockIndex>> owners_;
  std::set<uint64_t> unclaimed_;
  std::atomic<uint64_t> index_bytes_ = 0;

  std::optional<Periodic> writer_;  // Last, so that it stops first.
};

}  // namespace kaiso::storage
