#include "fs/folder.h"

#include <algorithm>

#include "tier/transfer.h"

namespace kaiso::storage {

FileKind KindOf(std::string_view name) {
  if (name.ends_with(".sst")) return FileKind::kTable;
  return name.ends_with(".log") || name.starts_with("MANIFEST-") ? FileKind::kLog : FileKind::kMetadata;
}

Use UseOf(std::string_view name) {
  if (KindOf(name) == FileKind::kTable) return Use::kTable;
  return name.ends_with(".log") ? Use::kLog : Use::kMetadata;
}

Folder::Folder(TierSet& tiers, std::string directory, std::vector<Device*> homes, std::vector<DeviceIndex> route)
    : tiers_(tiers),
      directory_(std::move(directory)),
      homes_(std::move(homes)),
      route_(std::move(route)),
      keyspace_(&tiers.activity().Of(0)) {
  ++keyspace().instances;
}

void Folder::SetKeyspace(KeyspaceId id) {
  std::scoped_lock lock(mutex_);
  --keyspace().instances;
  keyspace_ = &tiers_.activity().Of(id);
  ++keyspace().instances;
  for (const auto& entry : files_) entry.second->SetKeyspace(keyspace());
}

Status Folder::MakeDirectories() {
  for (const Device* device : homes_) {
    KAISO_RETURN_IF_ERROR(MakeDirectory(tiers_.system(), JoinPath(device->path, directory_)));
  }
  return Status::OK();
}

Status Folder::SyncDirectories() {
  for (const Device* device : homes_) {
    KAISO_RETURN_IF_ERROR(SyncDirectory(tiers_.system(), JoinPath(device->path, directory_)));
  }
  return Status::OK();
}

uint64_t Folder::RoomForTables() const {
  uint64_t bytes = 0;
  for (const DeviceIndex index : route_) {
    const Device& device = *tiers_.devices()[index];
    if (device.tier.role == TierRole::kData) bytes += std::max<int64_t>(device.space.Room(Use::kTable), 0);
  }
  return bytes;
}

Status Folder::Destroy() {
  for (const std::string& name : Names()) KAISO_RETURN_IF_ERROR(Remove(name));
  for (const Device* device : homes_) {
    KAISO_RETURN_IF_ERROR(RemoveDirectory(tiers_.system(), JoinPath(device->path, directory_)));
  }
  return Status::OK();
}

std::shared_ptr<StoredFile> Folder::Find(const std::string& name) const {
  std::scoped_lock lock(mutex_);
  const auto found = files_.find(name);
  return found == files_.end() ? nullptr : found->second;
}

std::vector<std::string> Folder::Names() const {
  std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  names.reserve(files_.size());
  for (const auto& entry : files_) names.push_back(entry.first);
  return names;
}

void Folder::Add(const std::string& name, const std::shared_ptr<StoredFile>& file) {
  std::scoped_lock lock(file->links_mutex, mutex_);
  file->links.push_back(LinkOf(name));
  files_[name] = file;
}

Status Folder::Link(const std::string& name, const std::shared_ptr<StoredFile>& file) {
  std::scoped_lock links_lock(file->links_mutex);
  if (file->links.empty()) return Status::PathNotFound(name + " has been deleted");
  const Device& device = file->home()->device;
  const std::string path = PathOn(device, name);
  KAISO_RETURN_IF_ERROR(
      FromErrno(tiers_.system().Link(JoinPath(device.path, file->links.front()), path), "link", path));
  file->links.push_back(LinkOf(name));
  std::scoped_lock lock(mutex_);
  files_[name] = file;
  return Status::OK();
}

Status Folder::Rename(const std::string& from, const std::string& to, Durability durability) {
  const std::shared_ptr<StoredFile> file = Find(from);
  if (file == nullptr) return Status::PathNotFound(LinkOf(from));
  const std::shared_ptr<StoredFile> replaced = Find(to);
  if (file->kind != FileKind::kMetadata || KindOf(to) != FileKind::kMetadata ||
      (replaced != nullptr && &replaced->home()->device != &file->home()->device)) {
    return Status::NotSupported("only metadata on one device can be renamed, not " + LinkOf(from));
  }
  const Device& device = file->home()->device;
  const std::string path = PathOn(device, from);
  KAISO_RETURN_IF_ERROR(FromErrno(tiers_.system().Rename(path, PathOn(device, to)), "rename", path));
  {
    std::scoped_lock lock(file->links_mutex, mutex_);
    file->links = {LinkOf(to)};
    files_[to] = file;
    files_.erase(from);
  }
  return durability == Durability::kSynced ? SyncDirectory(tiers_.system(), DirectoryOf(path)) : Status::OK();
}

Status Folder::Remove(const std::string& name) {
  const std::shared_ptr<StoredFile> file = Find(name);
  if (file == nullptr) return Status::PathNotFound(LinkOf(name));
  std::scoped_lock links_lock(file->links_mutex);
  KAISO_RETURN_IF_ERROR(RemoveStoredFile(tiers_.system(), PathOn(file->home()->device, name), file->kind));
  std::erase(file->links, LinkOf(name));
  if (file->links.empty()) tiers_.tables().Remove(file);
  std::scoped_lock lock(mutex_);
  files_.erase(name);
  return Status::OK();
}

}  // namespace kaiso::storage
