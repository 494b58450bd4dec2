#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "engine/lsm.h"
#include "fs/folder.h"
#include "fs/incoming_files.h"
#include "tier/catalogue.h"

namespace kaiso::storage {

class ValuePool;

// Creates, opens and drops a node's instances. One exists exactly while the catalogue lists it.
// Threading: any thread. Calls for different labels wait for each other only to write the catalogue,
// and a call for a label that another is working on is Busy.
class Instances {
 public:
  enum class IfAbsent : uint8_t { kFail, kCreate, kCreateVlog };
  class Import;

  Instances(TierSet& tiers, LsmPool& pool, ValuePool& values, Catalogue catalogue)
      : tiers_(tiers), pool_(pool), values_(values), catalogue_(std::move(catalogue)) {}

  // Removes unlisted directories and recovers the listed ones. An instance that has lost
  // files does not fail this; it fails Open. No other call may come before it returns.
  Status Recover();

  std::vector<std::string> Labels() const;
  // Says whose the instance is, until the node closes. Busy when it is open. For a label that is not in use, it
  // holds for the next instance of that name, or until Drop. A checkpoint is its source's.
  Status SetKeyspace(const std::string& label, KeyspaceId keyspace);
  // NotFound when unlisted, Corruption when files are lost, Busy when already open.
  // Durability: a new instance is listed, durably, on OK.
  Status Open(const std::string& label, IfAbsent if_absent, std::unique_ptr<Engine>* engine);
  Status Drop(const std::string& label);

  // Flushes an open instance, and creates a closed one that shares its tables. Durable on OK.
  Status Checkpoint(const std::string& source_label, Engine& source, const std::string& label);
  // Flushes an open instance, and pins what it holds.
  Status BeginExport(const std::string& source_label, Engine& source, Export* pinned);
  Status BeginImport(const std::string& label, std::vector<CheckpointFile> files, std::unique_ptr<Import>* import);

  // Takes instances off the devices that are leaving, and evens out the devices of each tier. It moves all but their
  // tables, which the mover then follows up. Durability: a device is listed before it gets a file, and until its
  // directory is durably empty. Threading: only while no table is moving.
  Status Rehome();
  // These three never wait for I/O.
  std::vector<std::string> OnFailedDevices() const;
  size_t CountOn(const Device& device) const;
  // The most table bytes on the device that must go to one other together, because instances share them.
  uint64_t LargestGroupOn(const Device& device) const;
  // Busy unless no instance has a directory on the device, now or after a crash.
  Status RequireNoneOn(const Device& device);
  // Removes what was dropped while the device was gone.
  Status ClearLeftovers(const Device& device);

 private:
  struct Entry {
    std::shared_ptr<Folder> folder;
    Listing listing;
    Status health;
    std::weak_ptr<void> in_use;  // Lives while it is open, or being opened or dropped.
    bool was_opened = false;
    bool recovered = true;  // Not while a device of it has been gone since the start.

    bool movable() const;
  };

  // Instances that share tables, and so their devices.
  struct Group {
    std::vector<std::string> labels;
    uint64_t bytes = 0;  // Of their tables in one tier.
  };

  // An instance that is being made. Unless it is listed by then, its files go with it.
  struct Draft {
    Draft(Instances& its_owner, std::string its_label) : owner(its_owner), label(std::move(its_label)) {}
    Draft(const Draft&) = delete;
    ~Draft();

    Instances& owner;
    const std::string label;
    Listing listing;
    std::shared_ptr<Folder> folder;
  };

  enum class Opening : uint8_t { kNew, kExisting, kTrial };

  Status CoverNewTiers(const std::string& label, Listing listing);
  std::vector<std::string> ChooseDevices(EngineKind engine) const;
  Status RouteOf(const std::string& label, const Listing& listing, Route* route) const;
  Status NewFolder(const std::string& label, const Listing& listing, std::shared_ptr<Folder>* folder) const;
  Entry EntryOf(const std::string& label) const;
  Status Claim(const std::string& label, Entry* entry, std::shared_ptr<void>* claim);
  Status OpenEngine(const std::shared_ptr<Folder>& folder, Opening opening, std::shared_ptr<void> claim,
                    std::unique_ptr<Engine>* engine);
  void DropUnclaimedCopies();

  std::map<std::string, Entry> Entries() const;
  Status RecoverLate(const std::string& label, Entry entry);
  std::vector<Group> GroupsOn(const Device& device) const;
  std::set<uint64_t> FamiliesHeldBack(const std::function<bool(const Entry&)>& matters) const;
  std::vector<Group> MovableGroupsOn(const Device& device) const;
  std::map<const Device*, uint64_t> Loads() const;
  Status Shift(const Group& group, const Device& from, const Device& to, std::map<std::string, Listing>* listings);
  Status Relist(std::map<std::string, Listing> listings);
  Status Leave(const Device& device);
  Status Tidy(const std::string& label, const Entry& entry);
  Status Balance(TierIndex tier);
  Status Restripe();

  // It gets the engine and the devices of the source, unless that is empty.
  Status NewDraft(const std::string& label, const std::string& source_label, EngineKind kind,
                  std::unique_ptr<Draft>* draft);
  Status Create(const std::string& label, EngineKind kind, std::unique_ptr<Engine>* engine);
  Status Prove(const Draft& draft, const std::function<Status(Engine&)>& verify);
  Status List(Draft& draft, const std::shared_ptr<void>& claim);

  TierSet& tiers_;
  LsmPool& pool_;
  ValuePool& values_;

  std::mutex catalogue_mutex_;
  Catalogue catalogue_;
  std::map<TierIndex, Clock::time_point> next_balance_;

  mutable std::mutex mutex_;  // Never held across I/O.
  std::map<std::string, Entry> entries_;
  std::map<std::string, Listing> drafts_;
  std::map<std::string, KeyspaceId> foretold_;
};

// A new instance, made of the bytes of an Export. A crash, or destroying this, before Finish leaves nothing of it.
// Threading: one thread at a time. Ownership: the node outlives it.
class Instances::Import {
 public:
  Import(std::unique_ptr<Draft> draft, std::vector<CheckpointFile> files)
      : draft_(std::move(draft)), files_(*draft_->folder, std::move(files)) {}

  Status Write(std::string_view bytes) { return files_.Write(bytes); }
  // Opens the instance, reads every block, closes it and lists it. Durable on OK. Only the first call can succeed.
  Status Finish();

 private:
  const std::unique_ptr<Draft> draft_;
  IncomingFiles files_;
  bool finished_ = false;
};

}  // namespace kaiso::storage
