#include <algorithm>

#include "fs/folder.h"
#include "tier/transfer.h"

namespace kaiso::storage {

void Folder::Reroute(Route route) {
  std::scoped_lock lock(mutex_);
  std::erase_if(former_routes_, [](const auto& former) { return former.expired(); });
  former_routes_.emplace_back(route_);
  route_ = std::make_shared<const Route>(std::move(route));
  for (const auto& [name, file] : files_)
    file->SetDevices(route_->by_tier, IsChunk(name) ? route_->stripes : Devices());
}

void Folder::SetWriter(const StoredFile& file, OpenFile* writer) {
  std::scoped_lock lock(mutex_);
  if (writer == nullptr) {
    writers_.erase(&file);
  } else {
    writers_[&file] = writer;
  }
}

Status Folder::RemoveTwin() {
  std::scoped_lock lock(twin_mutex_);
  return RemoveTwinLocked();
}

Status Folder::RemoveTwinLocked() {
  if (!twin_) return Status::OK();
  KAISO_RETURN_IF_ERROR(RemoveStoredFile(tiers_.system(), twin_->path, twin_->kind));
  KAISO_RETURN_IF_ERROR(SyncDirectory(tiers_.system(), DirectoryOf(twin_->path)));
  twin_.reset();
  return Status::OK();
}

// It needs twin_mutex_.
Status Folder::MoveClosed(const std::string& name, StoredFile& file, Device& target) {
  KAISO_RETURN_IF_ERROR(RemoveTwinLocked());
  const std::shared_ptr<Copy> old = file.home();
  const std::string path = PathOn(old->device, name);
  // After an unsynced rename, a crash could bring the file back under its earlier name.
  KAISO_RETURN_IF_ERROR(SyncDirectory(tiers_.system(), DirectoryOf(path)));
  std::unique_ptr<Reader> source;
  KAISO_RETURN_IF_ERROR(old->device.driver->Open(path, file.kind, file.size, &source));
  if (file.kind == FileKind::kLog) {
    // A failed move while it was open may have left a length there, to which a restart would cut this copy.
    KAISO_RETURN_IF_ERROR(RemoveStoredFile(tiers_.system(), PathOn(target, name), file.kind));
    KAISO_RETURN_IF_ERROR(SyncDirectory(tiers_.system(), JoinPath(target.path, directory_)));
  }
  // A closed log is a plain file on every driver.
  Transfer transfer(tiers_, target, UseOf(name), Urgency::kLog, PathOn(target, name), FileKind::kMetadata);
  KAISO_RETURN_IF_ERROR(transfer.Write(*source, file.size, file.size, nullptr));

  std::scoped_lock lock(file.links_mutex);
  twin_ = {PathOn(target, name), file.kind};
  KAISO_RETURN_IF_ERROR(transfer.Publish());
  file.SwapHome(transfer.copy());
  twin_ = {path, file.kind};
  return RemoveTwinLocked();
}

Status Folder::GatherSmallFiles() {
  const std::shared_ptr<const Route> held = route();
  Device& target = *held->homes.front();
  const auto astray = [&](const auto& entry) {
    if (entry.second->kind == FileKind::kTable) return false;
    const Device& device = entry.second->home()->device;
    return entry.second->kind == FileKind::kMetadata ? &device != &target : device.leaving() || !held->KeepsTo(device);
  };
  if (std::scoped_lock lock(mutex_); std::ranges::none_of(files_, astray)) return Status::OK();

  std::scoped_lock moving(moving_mutex_);
  std::scoped_lock twin_lock(twin_mutex_);
  std::unique_lock lock(mutex_);
  const auto writers = writers_;
  const auto half_removed = half_removed_;
  lock.unlock();
  for (const auto& entry : Files()) {
    if (!astray(entry)) continue;
    StoredFile& file = *entry.second;
    if (half_removed.contains(entry.first)) {
      KAISO_RETURN_IF_ERROR(Unlink(entry.first, entry.second));
    } else if (const auto open = writers.find(&file); open != writers.end()) {
      if (file.kind == FileKind::kLog) KAISO_RETURN_IF_ERROR(open->second->MoveOn());  // Metadata is soon closed.
    } else if (&file.home()->device != &target) {
      KAISO_RETURN_IF_ERROR(MoveClosed(entry.first, file, target));
    }
  }
  return Status::OK();
}

Status Folder::Vacate(const Device& former, bool* vacated) {
  *vacated = false;
  {
    std::scoped_lock lock(mutex_);
    const auto is_there = [&](const auto& entry) { return &entry.second->home()->device == &former; };
    if (!std::ranges::all_of(former_routes_, &std::weak_ptr<const Route>::expired)) return Status::OK();
    if (std::ranges::any_of(files_, is_there)) return Status::OK();
  }
  std::scoped_lock moving(moving_mutex_);
  KAISO_RETURN_IF_ERROR(RemoveTwin());
  for (const auto& entry : Files()) {
    std::scoped_lock move_has_ended(entry.second->links_mutex);
    if (&entry.second->home()->device == &former) return Status::OK();
  }
  // Anything that is left is a second copy, or has been deleted.
  const std::string directory = JoinPath(former.path, directory_);
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(tiers_.system(), directory, &names));
  for (const std::string& name : names) KAISO_RETURN_IF_ERROR(RemoveFile(tiers_.system(), JoinPath(directory, name)));
  KAISO_RETURN_IF_ERROR(SyncDirectory(tiers_.system(), directory));
  *vacated = true;
  return Status::OK();
}

}  // namespace kaiso::storage
