#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fs/file_names.h"
#include "tier/stored_file.h"
#include "tier/tier_set.h"

namespace kaiso::storage {

// Where an instance's files go.
struct Route {
  Devices homes;  // The devices with a directory. The first takes the metadata.
  DeviceByTier by_tier{};
  Devices stripes;  // The homes in the last data tier that take a vlog instance's chunks in turn.

  // False for a home that the instance is moving off.
  bool KeepsTo(const Device& device) const { return IsMain(device) || std::ranges::count(stripes, &device) > 0; }
  bool IsMain(const Device& device) const { return by_tier[device.tier_index] == device.index; }
  bool operator==(const Route&) const = default;
};

// A log or a metadata file that is being written.
class OpenFile {
 public:
  // Moves it to a better device, if there is one. After a failure it takes no more writes.
  virtual Status MoveOn() = 0;

 protected:
  ~OpenFile() = default;
};

// The files of one instance, which lie in a directory of the same name on each of its devices.
// Threading: any thread, but one at a time for each name.
class Folder {
 public:
  // Hard links found so far at start-up, by device and inode.
  using Inodes = std::map<std::pair<DeviceIndex, uint64_t>, std::shared_ptr<StoredFile>>;

  enum class Durability : uint8_t { kSynced, kUnsynced };
  // Only the logs of Kaiso's own engine can be measured. Any other engine judges its logs itself.
  enum class Logs : uint8_t { kMeasure, kShowWhole };

  Folder(TierSet& tiers, std::string directory, Route route, EngineKind engine = EngineKind::kLsm);
  ~Folder() { --keyspace().instances; }

  KeyspaceActivity& keyspace() const { return *keyspace_; }
  // No engine may have the folder open.
  void SetKeyspace(KeyspaceId id);

  Status MakeDirectories();
  Status SyncDirectories();
  // Finds the files, and clears away what a crash left: staged files, unsynced log tails
  // and second copies. If a directory is missing, it fails and changes nothing.
  Status Recover(Inodes* inodes, Logs logs = Logs::kMeasure);
  // Lets go of every file, whatever fails. It touches no device that is gone.
  Status Destroy();

  TierSet& tiers() const { return tiers_; }
  EngineKind engine() const { return engine_; }
  // Whether the file belongs on the fastest data tier, whatever the scheme says of levels.
  bool Pins(std::string_view name) const {
    return engine_ == EngineKind::kVlog && (IsBuffer(name) || name.ends_with(".sst"));
  }
  // Null if the route has no stripes.
  const Device* NextStripe();
  const std::string& directory() const { return directory_; }
  // Whoever chooses a device by it holds it until the file is there.
  std::shared_ptr<const Route> route() const;
  std::string PathOn(const Device& device, std::string_view name) const { return JoinPath(device.path, LinkOf(name)); }

  uint64_t RoomForTables() const;

  std::shared_ptr<StoredFile> Find(const std::string& name) const;  // Or null.
  std::vector<std::string> Names() const;
  std::set<std::string> CertainNames() const;  // Without the logs whose removal failed, which may be gone.
  std::map<std::string, std::shared_ptr<StoredFile>> Files() const;

  // Lists a file that already exists under this name on its home.
  void Add(const std::string& name, const std::shared_ptr<StoredFile>& file);
  // Gives a file of another folder on the same devices a name here. Durable after SyncDirectories.
  Status Link(const std::string& name, const std::shared_ptr<StoredFile>& file);
  // For metadata. Atomic.
  Status Rename(const std::string& from, const std::string& to, Durability durability = Durability::kSynced);
  // Durable only once the directory is synced.
  Status Remove(const std::string& name);

  // These three are for one thread at a time. The route's homes must have their directories, and be listed.
  void Reroute(Route route);
  // Moves the files other than tables onto the route. Durability: as for a table's migration.
  Status GatherSmallFiles();
  // Durably empties the directory on a former device, unless a file is or may yet be there.
  Status Vacate(const Device& former, bool* vacated);

  // While it is held, no file other than a table is moved.
  using Stillness = std::shared_lock<std::shared_mutex>;
  Stillness HoldStill() { return Stillness(moving_mutex_); }
  // These two need that. The first must succeed before such a file gets a name.
  Status RemoveTwin();
  void SetWriter(const StoredFile& file, OpenFile* writer);  // Null once it is closed.

 private:
  // A second copy, left by a move that failed. At a restart it could pass for the file's successor.
  struct Twin {
    std::string path;
    FileKind kind;
  };

  Status Unlink(const std::string& name, const std::shared_ptr<StoredFile>& file);
  void Forget(const std::string& name, const std::shared_ptr<StoredFile>& file);
  Status RemoveTwinLocked();
  Status MoveClosed(const std::string& name, StoredFile& file, Device& target);
  std::string LinkOf(std::string_view name) const { return JoinPath(directory_, name); }

  TierSet& tiers_;
  const std::string directory_;
  const EngineKind engine_;
  std::atomic<size_t> stripe_turns_ = 0;
  std::atomic<KeyspaceActivity*> keyspace_;

  std::shared_mutex moving_mutex_;
  std::mutex twin_mutex_;  // Taken after moving_mutex_, and held across I/O.
  std::optional<Twin> twin_;

  mutable std::mutex mutex_;
  std::shared_ptr<const Route> route_;
  std::vector<std::weak_ptr<const Route>> former_routes_;
  std::map<const StoredFile*, OpenFile*> writers_;
  std::map<std::string, std::shared_ptr<StoredFile>> files_;
  std::set<std::string> half_removed_;  // Logs whose removal failed. They may be gone, so they cannot be moved.
};

}  // namespace kaiso::storage
