#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tier/stored_file.h"
#include "tier/tier_set.h"

namespace kaiso::storage {

// What RocksDB's name for a file says about it.
FileKind KindOf(std::string_view name);
Use UseOf(std::string_view name);

// The files of one instance, which lie in a directory of the same name on each of its devices.
// Threading: any thread, but one at a time for each name.
class Folder {
 public:
  // Hard links found so far at start-up, by device and inode.
  using Inodes = std::map<std::pair<DeviceIndex, uint64_t>, std::shared_ptr<StoredFile>>;

  enum class Durability : uint8_t { kSynced, kUnsynced };

  // `homes` are the devices with a directory; the first takes the metadata. `route` is its device in each tier.
  Folder(TierSet& tiers, std::string directory, std::vector<Device*> homes, std::vector<DeviceIndex> route);
  ~Folder() { --keyspace().instances; }

  KeyspaceActivity& keyspace() const { return *keyspace_; }
  // No engine may have the folder open.
  void SetKeyspace(KeyspaceId id);

  Status MakeDirectories();
  Status SyncDirectories();
  // Finds the files, and clears away what a crash left: staged files, unsynced log tails
  // and second copies. If a directory is missing, it fails and changes nothing.
  Status Recover(Inodes* inodes);
  Status Destroy();

  TierSet& tiers() const { return tiers_; }
  const std::string& directory() const { return directory_; }
  const std::vector<DeviceIndex>& route() const { return route_; }
  Device& metadata_device() const { return *homes_.front(); }
  std::string PathOn(const Device& device, std::string_view name) const { return JoinPath(device.path, LinkOf(name)); }

  uint64_t RoomForTables() const;

  std::shared_ptr<StoredFile> Find(const std::string& name) const;  // Or null.
  std::vector<std::string> Names() const;

  // Lists a file that already exists under this name on its home.
  void Add(const std::string& name, const std::shared_ptr<StoredFile>& file);
  // Gives a file of another folder on the same devices a name here. Durable after SyncDirectories.
  Status Link(const std::string& name, const std::shared_ptr<StoredFile>& file);
  // For metadata. Atomic.
  Status Rename(const std::string& from, const std::string& to, Durability durability = Durability::kSynced);
  // Durable only once the directory is synced.
  Status Remove(const std::string& name);

 private:
  std::string LinkOf(std::string_view name) const { return JoinPath(directory_, name); }

  TierSet& tiers_;
  const std::string directory_;
  const std::vector<Device*> homes_;
  const std::vector<DeviceIndex> route_;
  std::atomic<KeyspaceActivity*> keyspace_;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<StoredFile>> files_;
};

}  // namespace kaiso::storage
