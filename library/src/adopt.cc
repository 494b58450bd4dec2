#include "adopt.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <format>

#include "base/random.h"

namespace kaiso::storage::library {
namespace {

// An interrupted adoption may have left the beginnings of the folder's first document.
Status RequireEmpty(System& system, const std::string& folder, std::string_view document, std::string_view advice) {
  std::vector<std::string> names;
  if (Status listed = ListDirectory(system, folder, &names); !listed.ok() && !listed.IsPathNotFound()) return listed;
  std::erase(names, std::string(document).append(kStagedSuffix));
  std::erase(names, "lost+found");
  if (names.empty()) return Status::OK();
  return Status::InvalidArgument(std::format("{} holds \"{}\"; {}", folder, names.front(), advice));
}

Status RequireWritable(System& system, const TierConfig& tier) {
  const std::string& folder = tier.devices.front().path;
  const Status writable = FromErrno(system.CheckWritable(folder), "write to", folder);
  if (writable.ok()) return writable;
  return Status::InvalidArgument(std::format("tier \"{}\": {}", tier.name, MessageOf(writable)));
}

// A new database in the wrong folder would pass for one that has lost all of its data.
Status RequireDatabaseOrNothing(const Claim& claim) {
  const auto refuse = [&](const std::string& problem) {
    return Status::InvalidArgument(std::format(
        "{} {}; the last tier must be the database's own folder, or an empty one", claim.database(), problem));
  };
  const auto has = [&](const std::string& folder, std::string_view name) {
    PathInfo info;
    return claim.system().Stat(JoinPath(folder, name), &info) == 0;
  };
  const std::string parent = DirectoryOf(claim.database());
  if (has(claim.database(), kTierMarkerName)) return refuse("is a faster tier of a database");
  if (has(parent, kTierMarkerName) || (parent.ends_with(JoinPath("", kOwnFolder)) && has(parent, kLayoutName))) {
    return refuse("lies inside a tier of a database");
  }
  if (has(claim.database(), kCurrentName)) return Status::OK();
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(claim.system(), claim.database(), &names));
  std::erase_if(names, [](const std::string& name) {
    return name == "LOCK" || name.starts_with("LOG") || name == "lost+found" || name == kOwnFolder;
  });
  return names.empty() ? Status::OK() : refuse(std::format("holds \"{}\" and no database", names.front()));
}

Status CheckStage(const Claim& claim, const std::vector<FasterTier>& configured) {
  if (!claim.layout()) {
    KAISO_RETURN_IF_ERROR(RequireDatabaseOrNothing(claim));
    return RequireEmpty(claim.system(), claim.own_folder(), kLayoutName, "Kaiso needs that name");
  }
  if (claim.layout()->stage == Stage::kGathering) {
    return Status::InvalidArgument(claim.database() + " is half gathered: run kaiso gather on it again");
  }
  for (const FasterTier& listed : claim.layout()->tiers) {
    const auto kept = std::ranges::find(configured, listed.name, &FasterTier::name);
    if (!claim.is_tiered() || listed.is_cache || (kept != configured.end() && !kept->is_cache)) continue;
    return Status::InvalidArgument(std::format(
        R"(tier "{}", last seen at {}, has files of the database; list it with the role "data", or gather first)",
        listed.name, listed.path));
  }
  return Status::OK();
}

Status CheckFits(const Claim& claim, const TierConfig& last) {
  uint64_t bytes = 0;
  KAISO_RETURN_IF_ERROR(SumTieredFiles(claim.system(), claim.database(), &bytes));
  if (bytes <= last.devices.front().capacity_bytes) return Status::OK();
  return Status::InvalidArgument(std::format("tier \"{}\": the database in {} has {} bytes; raise the capacity",
                                             last.name, claim.database(), bytes));
}

// A relative one would point nowhere once it is moved.
Status RequireNoSymbolicLink(const Claim& claim) {
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListTieredFiles(claim.system(), claim.database(), &names));
  for (const std::string& name : names) {
    const std::string path = JoinPath(claim.database(), name);
    if (std::error_code gone; std::filesystem::is_symlink(path, gone)) {
      return Status::InvalidArgument(path + " is a symbolic link; put the file itself there");
    }
  }
  return Status::OK();
}

Status PostNotice(System& system, const std::string& database) {
  bool posted = false;
  KAISO_RETURN_IF_ERROR(HasNotice(system, database, &posted));
  if (posted) return SyncDirectory(system, database);
  const std::string current = JoinPath(database, kCurrentName);
  const std::string hidden = JoinPath(database, kHiddenCurrentName);
  // The engine may have run since an earlier attempt.
  KAISO_RETURN_IF_ERROR(RemoveFile(system, hidden));
  const int error = system.Link(current, hidden);
  KAISO_RETURN_IF_ERROR(FromErrno(error == ENOENT ? 0 : error, "link", hidden));
  KAISO_RETURN_IF_ERROR(SyncDirectory(system, database));
  File notice;
  KAISO_RETURN_IF_ERROR(
      File::Open(system, current + std::string(kStagedSuffix), O_WRONLY | O_CREAT | O_TRUNC, &notice));
  KAISO_RETURN_IF_ERROR(notice.Write(0, kNotice));
  KAISO_RETURN_IF_ERROR(notice.Sync());
  KAISO_RETURN_IF_ERROR(notice.RenameTo(current));
  return SyncDirectory(system, database);
}

}  // namespace

Status Adopt(const std::vector<TierConfig>& tiers, Claim* claim, Layout* layout) {
  System& system = claim->system();
  KAISO_RETURN_IF_ERROR(CheckTiers(system, tiers));
  for (const TierConfig& tier : tiers) KAISO_RETURN_IF_ERROR(RequireWritable(system, tier));
  std::vector<FasterTier> faster;
  for (const TierConfig& tier : std::span(tiers).first(tiers.size() - 1)) {
    faster.push_back({tier.name, tier.devices.front().path, tier.role == TierRole::kCache});
  }
  KAISO_RETURN_IF_ERROR(claim->TakeDatabase(tiers.back().devices.front().path));
  KAISO_RETURN_IF_ERROR(claim->CheckOwner(::geteuid()));
  KAISO_RETURN_IF_ERROR(CheckStage(*claim, faster));
  std::vector<std::optional<TierMarker>> markers(faster.size());
  for (size_t i = 0; i < faster.size(); ++i) {
    KAISO_RETURN_IF_ERROR(claim->TakeTier(faster[i], &markers[i]));
    if (markers[i]) continue;
    KAISO_RETURN_IF_ERROR(RequireEmpty(system, faster[i].path, kTierMarkerName,
                                       "use an empty folder, and list the database's own folder last"));
  }
  KAISO_RETURN_IF_ERROR(claim->CheckFiles());
  File engine_lock;
  if (!claim->is_tiered()) {
    KAISO_RETURN_IF_ERROR(RequireNoSymbolicLink(*claim));
    KAISO_RETURN_IF_ERROR(CheckFits(*claim, tiers.back()));
    KAISO_RETURN_IF_ERROR(claim->LockEngineOut(&engine_lock));
  }

  const std::string& database = claim->database();
  *layout = claim->layout().value_or(Layout{.id = RandomId(), .era = RandomId()});
  layout->tiers = faster;
  if (!claim->is_tiered()) {
    KAISO_RETURN_IF_ERROR(MakeDirectory(system, claim->own_folder()));
    KAISO_RETURN_IF_ERROR(WriteLayout(system, database, *layout));
  }
  // A killed process leaves changes that are visible but not durable.
  KAISO_RETURN_IF_ERROR(SyncDirectory(system, claim->own_folder()));
  // A tier that is added is marked before it is listed, and gets files only after that.
  for (size_t i = 0; i < faster.size(); ++i) {
    const TierMarker marker{layout->id, database, faster[i].name};
    if (markers[i] != marker) KAISO_RETURN_IF_ERROR(WriteTierMarker(system, faster[i].path, marker));
    if (!faster[i].is_cache) KAISO_RETURN_IF_ERROR(MakeDirectory(system, JoinPath(faster[i].path, kDataFolder)));
  }
  if (!claim->is_tiered()) {
    const std::string data = JoinPath(claim->own_folder(), kDataFolder);
    KAISO_RETURN_IF_ERROR(MakeDirectory(system, data));
    KAISO_RETURN_IF_ERROR(PostNotice(system, database));
    KAISO_RETURN_IF_ERROR(MoveTieredFiles(system, database, data));
    layout->stage = Stage::kTiered;
  }
  return claim->layout() == *layout ? Status::OK() : WriteLayout(system, database, *layout);
}

}  // namespace kaiso::storage::library
