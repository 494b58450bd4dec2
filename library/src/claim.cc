#include "claim.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <format>
#include <set>

namespace kaiso::storage::library {

Status Claim::Lock(const std::string& folder) {
  File lock;
  KAISO_RETURN_IF_ERROR(File::Open(system_, folder, O_RDONLY | O_DIRECTORY, &lock));
  const int error = system_.Lock(lock.fd());
  if (error == EWOULDBLOCK) return Status::Busy(folder + " is in use: close the database that has it first");
  locks_.push_back(std::move(lock));
  return FromErrno(error, "lock", folder);
}

Status Claim::TakeDatabase(const std::string& folder) {
  std::error_code error;
  database_ = std::filesystem::canonical(folder, error);
  KAISO_RETURN_IF_ERROR(FromErrno(error.value(), "find", folder));
  KAISO_RETURN_IF_ERROR(Lock(database_));
  data_folders_ = {JoinPath(own_folder(), kDataFolder)};

  bool has_notice = false;
  KAISO_RETURN_IF_ERROR(HasNotice(system_, database_, &has_notice));
  if (Status read = ReadLayout(system_, database_, &layout_.emplace()); !read.ok()) {
    layout_.reset();
    if (!read.IsPathNotFound()) return read;
    return has_notice ? Status::Corruption(database_ + " lies on tiers, but has lost its folder \"kaiso\"")
                      : Status::OK();
  }
  return has_notice ? Status::OK() : CheckHandedBack();
}

// Files enter "data" only after the notice is posted, and leave it before the notice goes.
Status Claim::CheckHandedBack() const {
  std::string folders = data_folders_.front();
  if (is_tiered()) {
    for (const FasterTier& tier : layout_->tiers) {
      if (!tier.is_cache) folders += ", " + JoinPath(tier.path, kDataFolder);
    }
  } else {
    std::vector<std::string> names;
    if (Status listed = ListTieredFiles(system_, folders, &names); !listed.ok() && !listed.IsPathNotFound()) {
      return listed;
    }
    if (names.empty()) return Status::OK();
    folders += ", " + database_;
  }
  return Status::Corruption(std::format(
      "{} lies on tiers, but something has changed it without them, such as a repair or best_efforts_recovery; its "
      "tables and logs are intact in {}: copy them in that order into one empty folder, overwriting none, and run the "
      "engine's RepairDB on that; if the program has written since, first read \"Adopting and leaving\" in the manual",
      database_, folders));
}

Status Claim::CheckOwner(uid_t user) const {
  // Off the tiers, only root gets past the files' permissions without being meant to.
  if (!layout_ && user != 0) return Status::OK();
  const std::string sign = layout_ ? own_folder() : JoinPath(database_, kCurrentName);
  struct stat found{};
  if (::stat(sign.c_str(), &found) != 0 && (errno != ENOENT || ::stat(database_.c_str(), &found) != 0)) {
    return FromErrno(errno, "read", sign);
  }
  if (found.st_uid == user) return Status::OK();
  return Status::InvalidArgument(std::format("{} belongs to user {}: run this as that user", database_, found.st_uid));
}

Status Claim::TakeTier(const FasterTier& tier, std::optional<TierMarker>* marker) {
  const auto about = [&](const std::string& problem) {
    return std::format("tier \"{}\": {} {}", tier.name, tier.path, problem);
  };
  const bool has_files = is_tiered() && std::ranges::any_of(layout_->tiers, [&](const FasterTier& listed) {
                           return listed.name == tier.name && !listed.is_cache;
                         });
  Status read = Lock(tier.path);
  if (read.ok()) read = ReadTierMarker(system_, tier.path, &marker->emplace());
  if (!read.ok()) {
    marker->reset();
    if (!read.IsPathNotFound()) return read;
    return has_files
               ? Status::Corruption(about("is missing or empty, and the database is not whole without it; mount it"))
               : Status::OK();
  }

  const TierMarker& found = **marker;
  if (!layout_ || found.id != layout_->id) {
    return Status::InvalidArgument(
        about(std::format("belongs to a database that was at {} and is not the one now at {}; check the paths and "
                          "mounts, or empty the tier",
                          found.database, database_)));
  }
  if (found.tier != tier.name) return Status::InvalidArgument(about(std::format("is tier \"{}\"", found.tier)));
  std::error_code error;
  if (Layout original; !std::filesystem::equivalent(found.database, database_, error) &&
                       ReadLayout(system_, found.database, &original).ok() && original.id == found.id) {
    return Status::InvalidArgument(
        about(std::format("belongs to {}, of which {} is a copy; copy a database by a checkpoint, or gather it first",
                          found.database, database_)));
  }
  if (has_files) data_folders_.push_back(JoinPath(tier.path, kDataFolder));
  return Status::OK();
}

Status Claim::CheckFiles() const {
  if (!is_tiered()) return Status::OK();
  std::set<std::string> missing = layout_->files;
  for (const std::string& folder : data_folders_) {
    std::vector<std::string> names;
    if (Status listed = ListDirectory(system_, folder, &names); !listed.ok()) {
      return listed.IsPathNotFound() ? Status::Corruption(database_ + " is not whole: it has lost " + folder) : listed;
    }
    for (const std::string& name : names) missing.erase(name);
  }
  if (missing.empty()) return Status::OK();
  return Status::Corruption(std::format("{} is not whole: {} of its files, such as {}, are on none of the tiers",
                                        database_, missing.size(), *missing.begin()));
}

Status Claim::LockEngineOut(File* lock) const {
  const std::string path = JoinPath(database_, "LOCK");
  KAISO_RETURN_IF_ERROR(File::Open(system_, path, O_RDWR | O_CREAT, lock));
  // Unlike the engines' own kind of lock, this one also conflicts with theirs within a process.
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (::fcntl(lock->fd(), F_OFD_SETLK, &whole) == 0) return Status::OK();
  if (errno != EAGAIN && errno != EACCES) return FromErrno(errno, "lock", path);
  if (::fcntl(lock->fd(), F_OFD_GETLK, &whole) == 0 && whole.l_pid == ::getpid()) {
    // Closing any descriptor of the file would release the engine's lock.
    std::ignore = std::make_unique<File>(std::move(*lock)).release();
  }
  return Status::Busy(database_ + " is in use: close the database first");
}

}  // namespace kaiso::storage::library
