#include "tier/tables.h"

#include <algorithm>

namespace kaiso::storage {
namespace {

constexpr std::string_view kCopySuffix = ".sst";

std::string CacheDirectory(const Device& device) { return JoinPath(device.path, "cache"); }

std::string PathOf(const Device& device, const std::string& unique_id) {
  return JoinPath(CacheDirectory(device), unique_id).append(kCopySuffix);
}

}  // namespace

Status Tables::LoadCache(Device& device) {
  const std::string directory = CacheDirectory(device);
  KAISO_RETURN_IF_ERROR(MakeDirectory(system_, directory));
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system_, directory, &names));
  for (const std::string& name : names) {
    const std::string path = JoinPath(directory, name);
    PathInfo info;
    if (!name.ends_with(kCopySuffix) || system_.Stat(path, &info) != 0) {
      KAISO_RETURN_IF_ERROR(RemoveFile(system_, path));
      continue;
    }
    auto copy = std::make_shared<Copy>(device, Use::kCache);
    copy->charge.Set(info.size);
    std::scoped_lock lock(mutex_);
    unclaimed_.emplace(name.substr(0, name.size() - kCopySuffix.size()), Unclaimed{std::move(copy), info.size});
  }
  return Status::OK();
}

void Tables::DropUnclaimed() {
  std::unique_lock lock(mutex_);
  const auto dropped = std::exchange(unclaimed_, {});
  lock.unlock();
  for (const auto& [unique_id, found] : dropped) Discard(found.copy, unique_id);
}

void Tables::Abandon(const Device& device) {
  std::vector<std::shared_ptr<Copy>> closed_after_the_lock;
  std::scoped_lock lock(mutex_);
  std::erase_if(unclaimed_, [&](const auto& entry) { return &entry.second.copy->device == &device; });
  for (const auto& [table, unique_id] : unique_ids_) {
    const std::shared_ptr<Copy> copy = table->cached();
    if (copy != nullptr && &copy->device == &device) closed_after_the_lock.push_back(table->SwapCached(nullptr));
  }
}

Status Tables::RemoveCache(const Device& device) { return RemoveDirectory(system_, CacheDirectory(device)); }

Status Tables::ClearCache(const Device& device) {
  KAISO_RETURN_IF_ERROR(RemoveCache(device));
  return MakeDirectory(system_, CacheDirectory(device));
}

void Tables::Add(const std::shared_ptr<StoredFile>& table) {
  std::scoped_lock lock(mutex_);
  unique_ids_.try_emplace(table);
}

void Tables::Remove(const std::shared_ptr<StoredFile>& table) {
  std::unique_lock lock(mutex_);
  const auto removed = unique_ids_.extract(table);
  if (removed.empty()) return;
  ids_in_use_.erase(removed.mapped());
  lock.unlock();
  Discard(table->SwapCached(nullptr), removed.mapped());
}

std::vector<std::shared_ptr<StoredFile>> Tables::All() const {
  std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<StoredFile>> all;
  all.reserve(unique_ids_.size());
  for (const auto& entry : unique_ids_) all.push_back(entry.first);
  return all;
}

void Tables::Identify(const std::shared_ptr<StoredFile>& table, const std::string& unique_id) {
  std::unique_lock lock(mutex_);
  const auto entry = unique_ids_.find(table);
  // A crash while moving hard links can leave one table as two files. Only one may own the copy.
  if (entry == unique_ids_.end() || !ids_in_use_.insert(unique_id).second) return;
  entry->second = unique_id;
  table->cacheable = true;
  std::vector<Unclaimed> found;
  while (auto node = unclaimed_.extract(unique_id)) found.push_back(std::move(node.mapped()));
  lock.unlock();

  for (const auto& [copy, size] : found) {
    const std::string path = PathOf(copy->device, unique_id);
    if (size == table->size && copy->device.driver->Open(path, FileKind::kTable, size, &copy->reader).ok()) {
      Install(table, copy, path);
    } else {
      Discard(copy, unique_id);
    }
  }
}

std::string Tables::CachePath(const std::shared_ptr<StoredFile>& table, const Device& device) const {
  std::scoped_lock lock(mutex_);
  const auto entry = unique_ids_.find(table);
  return entry == unique_ids_.end() || entry->second.empty() ? "" : PathOf(device, entry->second);
}

void Tables::Install(const std::shared_ptr<StoredFile>& table, std::shared_ptr<Copy> copy, const std::string& path) {
  std::unique_lock lock(mutex_);
  if (copy->device.left_out()) return;
  const auto entry = unique_ids_.find(table);
  if (entry == unique_ids_.end() || copy->device.tier_index >= table->home()->device.tier_index) {
    lock.unlock();
    RemoveFile(system_, path).PermitUncheckedError();
    return;
  }
  const std::string unique_id = entry->second;
  const std::shared_ptr<Copy> replaced = table->SwapCached(std::move(copy));
  lock.unlock();
  Discard(replaced, unique_id);
}

void Tables::Evict(const std::shared_ptr<StoredFile>& table) {
  std::unique_lock lock(mutex_);
  const auto entry = unique_ids_.find(table);
  if (entry == unique_ids_.end()) return;
  const std::string unique_id = entry->second;
  const std::shared_ptr<Copy> evicted = table->SwapCached(nullptr);
  lock.unlock();
  if (evicted != nullptr) ++evictions_;
  Discard(evicted, unique_id);
}

bool Tables::EvictOne(const Device& device) {
  std::unique_lock lock(mutex_);
  const auto spare =
      std::ranges::find_if(unclaimed_, [&](const auto& entry) { return &entry.second.copy->device == &device; });
  if (spare != unclaimed_.end()) {
    const auto node = unclaimed_.extract(spare);
    lock.unlock();
    Discard(node.mapped().copy, node.key());
    return true;
  }
  std::shared_ptr<StoredFile> coldest;
  std::pair<bool, double> least;
  for (const auto& [table, unique_id] : unique_ids_) {
    const std::shared_ptr<Copy> copy = table->cached();
    if (copy == nullptr || &copy->device != &device) continue;
    const std::pair<bool, double> worth(table->keyspace().shielded[device.tier_index].load(),
                                        table->heat / static_cast<double>(table->size));
    if (coldest == nullptr || worth < least) std::tie(coldest, least) = std::tie(table, worth);
  }
  lock.unlock();
  if (coldest != nullptr) Evict(coldest);
  return coldest != nullptr;
}

// A copy that cannot be removed now is found again at the next start.
void Tables::Discard(const std::shared_ptr<Copy>& copy, const std::string& unique_id) {
  if (copy == nullptr || copy->device.left_out()) return;
  RemoveFile(system_, PathOf(copy->device, unique_id)).PermitUncheckedError();
}

}  // namespace kaiso::storage
