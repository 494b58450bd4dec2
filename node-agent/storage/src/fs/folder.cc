#include "fs/folder.h"

#include <algorithm>

#include "tier/stripes.h"
#include "tier/transfer.h"

namespace kaiso::storage {

Folder::Folder(TierSet& tiers, std::string directory, Route route, EngineKind engine)
    : tiers_(tiers),
      directory_(std::move(directory)),
      engine_(engine),
      stripe_turns_(std::hash<std::string>()(directory_)),
      keyspace_(&tiers.activity().Of(0)),
      route_(std::make_shared<const Route>(std::move(route))) {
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
  for (const auto held = route(); const Device* device : held->homes) {
    KAISO_RETURN_IF_ERROR(MakeDirectory(tiers_.system(), JoinPath(device->path, directory_)));
  }
  return Status::OK();
}

Status Folder::SyncDirectories() {
  for (const auto held = route(); const Device* device : held->homes) {
    KAISO_RETURN_IF_ERROR(SyncDirectory(tiers_.system(), JoinPath(device->path, directory_)));
  }
  return Status::OK();
}

uint64_t Folder::RoomForTables() const {
  uint64_t bytes = 0;
  for (const auto held = route(); const Device* device : held->homes) {
    if (held->KeepsTo(*device)) bytes += std::max<int64_t>(device->space.Room(Use::kTable), 0);
  }
  return bytes;
}

Status Folder::Destroy() {
  const Stillness still = HoldStill();
  const auto charged_until_gone = Files();
  for (const auto& [name, file] : charged_until_gone) {
    std::scoped_lock links_lock(file->links_mutex);
    Forget(name, file);
  }
  Status failure;
  for (const auto held = route(); const Device* device : held->homes) {
    if (device->gone()) continue;
    if (Status removed = RemoveDirectory(tiers_.system(), JoinPath(device->path, directory_)); !removed.ok())
      failure = removed;
  }
  return failure;
}

std::shared_ptr<const Route> Folder::route() const {
  std::scoped_lock lock(mutex_);
  return route_;
}

const Device* Folder::NextStripe() {
  const std::shared_ptr<const Route> held = route();
  Devices roomy = held->stripes;
  StripeLoads loads;
  std::erase_if(roomy, [&](const Device* device) { return loads.IsCrowded(*device, held->stripes); });
  return roomy.empty() ? nullptr : roomy[stripe_turns_++ % roomy.size()];
}

std::map<std::string, std::shared_ptr<StoredFile>> Folder::Files() const {
  std::scoped_lock lock(mutex_);
  return files_;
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

std::set<std::string> Folder::CertainNames() const {
  std::scoped_lock lock(mutex_);
  std::set<std::string> names;
  for (const auto& entry : files_) {
    if (!half_removed_.contains(entry.first)) names.insert(entry.first);
  }
  return names;
}

void Folder::Add(const std::string& name, const std::shared_ptr<StoredFile>& file) {
  std::scoped_lock lock(file->links_mutex, mutex_);
  file->links.push_back(LinkOf(name));
  file->SetDevices(route_->by_tier, IsChunk(name) ? route_->stripes : Devices());
  file->pinned = Pins(name);
  file->holds_values = IsChunk(name);
  if (engine_ == EngineKind::kVlog && file->kind == FileKind::kTable) file->level = file->pinned ? 0 : kLastLevel;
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
  const Stillness still = HoldStill();
  KAISO_RETURN_IF_ERROR(RemoveTwin());
  const std::shared_ptr<StoredFile> file = Find(from);
  if (file == nullptr) return Status::PathNotFound(LinkOf(from));
  const std::shared_ptr<StoredFile> replaced = Find(to);
  if (file->kind != FileKind::kMetadata || KindOf(to) != FileKind::kMetadata) {
    return Status::NotSupported("only metadata can be renamed, not " + LinkOf(from));
  }
  Device& device = file->home()->device;
  if (replaced != nullptr && &replaced->home()->device != &device) {  // The metadata is part way through a move.
    std::scoped_lock lock(twin_mutex_);
    KAISO_RETURN_IF_ERROR(MoveClosed(to, *replaced, device));
  }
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
  const Stillness still = file->kind == FileKind::kTable ? Stillness() : HoldStill();
  return Unlink(name, file);
}

// Unless it is a table, it needs moving_mutex_.
Status Folder::Unlink(const std::string& name, const std::shared_ptr<StoredFile>& file) {
  std::scoped_lock links_lock(file->links_mutex);
  Status removed = RemoveStoredFile(tiers_.system(), PathOn(file->home()->device, name), file->kind);
  if (removed.ok()) {
    Forget(name, file);
  } else if (file->kind == FileKind::kLog) {
    std::scoped_lock lock(mutex_);
    half_removed_.insert(name);
  }
  return removed;
}

// It needs the file's links_mutex.
void Folder::Forget(const std::string& name, const std::shared_ptr<StoredFile>& file) {
  std::erase(file->links, LinkOf(name));
  if (file->links.empty()) tiers_.tables().Remove(file);
  std::scoped_lock lock(mutex_);
  files_.erase(name);
  half_removed_.erase(name);
}

}  // namespace kaiso::storage
