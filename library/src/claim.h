#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "layout.h"

namespace kaiso::storage::library {

// The sole use of a database's folders, for as long as it lives, and the checks that come before any change
// to them. Nothing here changes a file, except that LockEngineOut may create an empty LOCK.
class Claim {
 public:
  explicit Claim(System& system) : system_(system) {}

  // Call it first. Busy if another claim has the folder.
  Status TakeDatabase(const std::string& folder);
  // What Kaiso writes is readable by its maker alone, so a run by another user would lock the owner out.
  Status CheckOwner(uid_t user) const;
  // Locks a faster tier, and gives its marker if it has one. It fails if that is another database's, or if the
  // tier should have files and has no marker.
  Status TakeTier(const FasterTier& tier, std::optional<TierMarker>* marker);
  // Corruption unless the tiers taken so far have every file that the layout requires.
  Status CheckFiles() const;
  // Keeps RocksDB and LevelDB from opening the folder while `lock` is open. Busy if one has it open.
  Status LockEngineOut(File* lock) const;

  System& system() const { return system_; }
  const std::string& database() const { return database_; }  // Canonical.
  std::string own_folder() const { return JoinPath(database_, kOwnFolder); }
  // As it was found. Empty for a database that is on no tiers.
  const std::optional<Layout>& layout() const { return layout_; }
  bool is_tiered() const { return layout_ && layout_->stage == Stage::kTiered; }

 private:
  Status Lock(const std::string& folder);
  Status CheckHandedBack() const;

  System& system_;
  std::string database_;
  std::optional<Layout> layout_;
  std::vector<std::string> data_folders_;
  std::vector<File> locks_;
};

}  // namespace kaiso::storage::library
