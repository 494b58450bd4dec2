#include <fcntl.h>

#include <format>

#include "driver/log_length.h"
#include "fs/folder.h"
#include "fs/ingested.h"
#include "fs/log_tail.h"
#include "tier/block_cache.h"

namespace kaiso::storage {
namespace {

struct Found {
  Device* device;
  PathInfo info;
};

// Frees the blocks that were allocated ahead of its end, which would go uncharged, and syncs it.
Status SealLog(System& system, const std::string& path) {
  PathInfo info;
  KAISO_RETURN_IF_ERROR(FromErrno(system.Stat(path, &info), "read", path));
  File log;
  KAISO_RETURN_IF_ERROR(File::Open(system, path, O_WRONLY, &log));
  KAISO_RETURN_IF_ERROR(log.Truncate(info.size));
  return log.Sync();
}

Status ClearUnfinished(System& system, const std::string& directory) {
  // A killed process leaves changes that are visible but not durable. Nothing may rest on them yet.
  KAISO_RETURN_IF_ERROR(SyncDirectory(system, directory));
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system, directory, &names));
  for (const std::string& name : names) {
    const std::string path = JoinPath(directory, name);
    // RocksDB never removes an options file that it left unfinished.
    if (name.ends_with(kStagedSuffix) || name.ends_with(".dbtmp") || IngestLevel(name).has_value()) {
      KAISO_RETURN_IF_ERROR(RemoveFile(system, path));
    } else if (name.ends_with(kLengthSuffix)) {
      KAISO_RETURN_IF_ERROR(RecoverLogLength(system, path));
    } else if (KindOf(name) == FileKind::kLog) {
      KAISO_RETURN_IF_ERROR(SealLog(system, path));
    }
  }
  return Status::OK();
}

// A file gets its name on a second device only once it is whole, so either copy would do.
// Should they differ, the longer is the later, since files only grow.
Status FindFiles(const Folder& folder, Device& device, std::map<std::string, Found>* files) {
  System& system = folder.tiers().system();
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system, JoinPath(device.path, folder.directory()), &names));
  for (const std::string& name : names) {
    Found found{&device};
    const std::string path = folder.PathOn(device, name);
    KAISO_RETURN_IF_ERROR(FromErrno(system.Stat(path, &found.info), "read", path));
    const auto [kept, first] = files->emplace(name, found);
    if (first) continue;
    if (found.info.size > kept->second.info.size) std::swap(found, kept->second);
    const std::string spare = folder.PathOn(*found.device, name);
    KAISO_RETURN_IF_ERROR(RemoveFile(system, spare));
    KAISO_RETURN_IF_ERROR(SyncDirectory(system, DirectoryOf(spare)));
  }
  return Status::OK();
}

}  // namespace

Status Folder::Recover(Inodes* inodes, Logs logs) {
  System& system = tiers_.system();
  const Devices homes = route()->homes;
  for (const Device* device : homes) {
    const std::string path = JoinPath(device->path, directory_);
    if (PathInfo info; system.Stat(path, &info) == ENOENT) {
      return Status::Corruption(std::format("tier \"{}\" has lost {}", device->tier.name, path));
    }
  }
  std::map<std::string, Found> found_files;
  for (Device* device : homes) {
    KAISO_RETURN_IF_ERROR(ClearUnfinished(system, JoinPath(device->path, directory_)));
    KAISO_RETURN_IF_ERROR(FindFiles(*this, *device, &found_files));
  }
  for (const auto& [name, found] : found_files) {
    std::shared_ptr<StoredFile>& file = (*inodes)[{found.device->index, found.info.inode}];
    if (file == nullptr) {
      file = std::make_shared<StoredFile>(KindOf(name), keyspace());
      file->size = found.info.size;
      file->SwapHome(std::make_shared<Copy>(*found.device, UseOf(name)));
      file->home()->charge.Set(found.info.size);
    }
    Add(name, file);
    if (file->kind != FileKind::kTable) continue;
    tiers_.tables().Add(file);
    tiers_.tables().blocks().ClaimTail(*file, LinkOf(name), BlockCache::TailClaim::kFound);
  }
  // Last, so that a damaged instance's files are still charged.
  for (const auto& [name, found] : found_files) {
    if (KindOf(name) != FileKind::kLog || IsBuffer(name) || logs == Logs::kShowWhole) continue;
    uint64_t whole_bytes = 0;
    KAISO_RETURN_IF_ERROR(MeasureLog(system, PathOn(*found.device, name), found.info.size, &whole_bytes));
    Find(name)->size = whole_bytes;
  }
  return Status::OK();
}

}  // namespace kaiso::storage
