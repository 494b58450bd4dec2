#include "gather.h"

#include <unistd.h>

#include <cerrno>
#include <format>

#include "claim.h"
#include "data_folder.h"
#include "tier/home.h"
#include "tier/transfer.h"

namespace kaiso::storage::library {
namespace {

Status RequireRoom(const Claim& claim) {
  uint64_t bytes = 0;
  for (const FasterTier& tier : claim.layout()->tiers) {
    if (!tier.is_cache) KAISO_RETURN_IF_ERROR(SumTieredFiles(claim.system(), JoinPath(tier.path, kDataFolder), &bytes));
  }
  Volume volume;
  KAISO_RETURN_IF_ERROR(FromErrno(claim.system().StatVolume(claim.database(), &volume), "examine", claim.database()));
  if (bytes <= volume.free_bytes) return Status::OK();
  return Status::NoSpace(
      std::format("{} has {} bytes free, and the other tiers hold {}", claim.database(), volume.free_bytes, bytes));
}

// Each step leaves a database that opens on its tiers.
Status MoveToLastTier(const Claim& claim) {
  std::vector<TierConfig> configs;
  const auto add = [&](const std::string& path) {
    configs.push_back({.name = std::to_string(configs.size()),
                       .devices = {{.path = path, .capacity_bytes = kMostCapacityBytes}},
                       .allow_volatile = true});
  };
  for (const FasterTier& tier : claim.layout()->tiers) {
    if (!tier.is_cache) add(tier.path);
  }
  add(claim.database());
  DataFolder data;
  KAISO_RETURN_IF_ERROR(data.Open(claim, configs));

  Device& last = *data.tiers->devices().back();
  for (const auto& [name, file] : data.files->Files()) {
    const Device& device = file->home()->device;
    if (&device == &last) continue;
    const std::string path = data.files->PathOn(device, name);
    std::unique_ptr<Reader> source;
    KAISO_RETURN_IF_ERROR(device.driver->Open(path, FileKind::kTable, file->size, &source));
    Transfer transfer(*data.tiers, last, Use::kTable, Urgency::kMigration, data.files->PathOn(last, name),
                      FileKind::kTable);
    KAISO_RETURN_IF_ERROR(transfer.Write(*source, file->size, file->size, nullptr));
    KAISO_RETURN_IF_ERROR(transfer.Verify());
    KAISO_RETURN_IF_ERROR(transfer.Publish());
    KAISO_RETURN_IF_ERROR(RemoveFile(claim.system(), path));
  }
  return Status::OK();
}

Status HandBack(const Claim& claim) {
  System& system = claim.system();
  const std::string current = JoinPath(claim.database(), kCurrentName);
  const std::string hidden = JoinPath(claim.database(), kHiddenCurrentName);
  bool has_notice = false;
  KAISO_RETURN_IF_ERROR(HasNotice(system, claim.database(), &has_notice));
  // Without the notice the folder is whole already, and the engine may have run on it.
  if (has_notice) {
    KAISO_RETURN_IF_ERROR(MoveTieredFiles(system, JoinPath(claim.own_folder(), kDataFolder), claim.database()));
    const int error = system.Rename(hidden, current);
    KAISO_RETURN_IF_ERROR(error == ENOENT ? RemoveFile(system, current) : FromErrno(error, "rename", hidden));
  }
  KAISO_RETURN_IF_ERROR(RemoveFile(system, hidden));
  KAISO_RETURN_IF_ERROR(RemoveFile(system, current + std::string(kStagedSuffix)));
  return SyncDirectory(system, claim.database());
}

// Removes only what is Kaiso's, and last the document that says so.
Status Clear(System& system, const std::string& folder, std::string_view document) {
  for (const std::string_view name : {kDataFolder, std::string_view("cache"), std::string_view("profiling")}) {
    KAISO_RETURN_IF_ERROR(RemoveDirectory(system, JoinPath(folder, name)));
  }
  for (const std::string_view name : {kSchemeName, std::string_view("profile"), kEventLogName, document}) {
    KAISO_RETURN_IF_ERROR(RemoveFile(system, JoinPath(folder, name).append(kStagedSuffix)));
    if (name != document) KAISO_RETURN_IF_ERROR(RemoveFile(system, JoinPath(folder, name)));
  }
  KAISO_RETURN_IF_ERROR(SyncDirectory(system, folder));
  KAISO_RETURN_IF_ERROR(RemoveFile(system, JoinPath(folder, document)));
  return SyncDirectory(system, folder);
}

}  // namespace

Status GatherFiles(System& system, const std::string& database) {
  Claim claim(system);
  KAISO_RETURN_IF_ERROR(claim.TakeDatabase(database));
  if (!claim.layout()) {
    // An interruption may have left the folder, with at most the beginnings of a layout.
    KAISO_RETURN_IF_ERROR(RemoveFile(system, JoinPath(claim.own_folder(), kLayoutName).append(kStagedSuffix)));
    if (system.RemoveDirectory(claim.own_folder()) == 0) return Status::OK();
    if (PathInfo info; system.Stat(JoinPath(claim.database(), kCurrentName), &info) == 0) return Status::OK();
    return Status::InvalidArgument(database + " holds no database: name the folder of the last tier");
  }
  KAISO_RETURN_IF_ERROR(claim.CheckOwner(::geteuid()));
  Layout layout = *claim.layout();
  std::vector<std::string> marked;
  for (const FasterTier& tier : layout.tiers) {
    std::optional<TierMarker> marker;
    const Status taken = claim.TakeTier(tier, &marker);
    // A folder that has none of the files may have been put to another use.
    const bool is_spare = tier.is_cache || !claim.is_tiered();
    if (is_spare && taken.IsInvalidArgument()) continue;
    KAISO_RETURN_IF_ERROR(taken);
    if (marker) marked.push_back(tier.path);
  }
  KAISO_RETURN_IF_ERROR(claim.CheckFiles());
  if (claim.is_tiered()) KAISO_RETURN_IF_ERROR(RequireRoom(claim));
  File engine_lock;
  KAISO_RETURN_IF_ERROR(claim.LockEngineOut(&engine_lock));

  if (claim.is_tiered()) KAISO_RETURN_IF_ERROR(MoveToLastTier(claim));
  layout.stage = Stage::kGathering;
  KAISO_RETURN_IF_ERROR(WriteLayout(system, claim.database(), layout));
  KAISO_RETURN_IF_ERROR(HandBack(claim));
  for (const std::string& folder : marked) KAISO_RETURN_IF_ERROR(Clear(system, folder, kTierMarkerName));
  KAISO_RETURN_IF_ERROR(Clear(system, claim.own_folder(), kLayoutName));
  return FromErrno(system.RemoveDirectory(claim.own_folder()), "remove", claim.own_folder());
}

}  // namespace kaiso::storage::library
