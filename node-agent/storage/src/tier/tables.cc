#include "tier/tables.h"

#include <algorithm>

#include "tier/block_cache.h"

namespace kaiso::storage {
namespace {

constexpr std::string_view kCopySuffix = ".sst";

std::string CacheDirectory(const Device& device) { return JoinPath(device.path, "cache"); }

std::string PathOf(const Device& device, const std::string& unique_id) {
  return JoinPath(CacheDirectory(device), unique_id).append(kCopySuffix);
}

}  // namespace

Tables::Tables(System& system, Events& events)
    : system_(system), blocks_(std::make_unique<BlockCache>(system, events)) {}

Tables::~Tables() = default;

Status Tables::LoadCache(Device& device) {
  const std::string directory = CacheDirectory(device);
  KAISO_RETURN_IF_ERROR(MakeDirectory(system_, directory));
  std::vector<std::string> names;
  KAISO_RETURN_IF_ERROR(ListDirectory(system_, directory, &names));
  // Oldest first, so that a block's latest place counts.
  std::ranges::stable_sort(names, {}, &std::string::size);
  for (const std::string& name : names) {
    if (name.ends_with(kSegmentSuffix) && blocks_->Load(device, name).ok()) continue;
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
  blocks_->DropUnclaimed();
  heat_.DropUnclaimed();
  std::unique_lock lock(mutex_);
  const auto dropped = std::exchange(unclaimed_, {});
  lock.unlock();
  for (const auto& [unique_id, found] : dropped) Discard(found.copy, unique_id);
}

void Tables::Abandon(const Device& device) {
  if (BlockStore* store = blocks_->FindStore(device)) store->Abandon();
  std::vector<std::shared_ptr<Copy>> closed_after_the_lock;
  std::scoped_lock lock(mutex_);
  std::erase_if(unclaimed_, [&](const auto& entry) { return &entry.second.copy->device == &device; });
  for (const auto& [table, unique_id] : unique_ids_) {
    const std::shared_ptr<Copy> copy = table->cached();
    if (copy != nullptr && &copy->device == &device) closed_after_the_lock.push_back(table->SwapCached(nullptr));
  }
}

Status Tables::RemoveCache(const Device& device) {
  if (BlockStore* store = blocks_->FindStore(device)) store->Abandon();
  return RemoveDirectory(system_, CacheDirectory(device));
}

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
  blocks_->Forget(*table);
  const std::shared_ptr<Copy> copy = table->SwapCached(nullptr);
  Discard(copy, removed.mapped());
  if (copy != nullptr) CallMover();  // Its heirs may be waiting for the room.
}

std::vector<std::shared_ptr<StoredFile>> Tables::All() const {
  std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<StoredFile>> all;
  all.reserve(unique_ids_.size());
  for (const auto& entry : unique_ids_) all.push_back(entry.first);
  return all;
}

HeatRecord::Identified Tables::Identified() const {
  std::scoped_lock lock(mutex_);
  HeatRecord::Identified identified;
  for (const auto& [table, unique_id] : unique_ids_) {
    if (!unique_id.empty()) identified.emplace_back(table, unique_id);
  }
  return identified;
}

void Tables::Identify(const std::shared_ptr<StoredFile>& table, const std::string& unique_id) {
  std::unique_lock lock(mutex_);
  const auto entry = unique_ids_.find(table);
  // A crash while moving hard links can leave one table as two files. Only one may own the copy.
  if (entry == unique_ids_.end() || !ids_in_use_.insert(unique_id).second) return;
  entry->second = unique_id;
  blocks_->Claim(*table, unique_id);
  heat_.Restore(*table, unique_id);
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
  Worth least;
  for (const auto& [table, unique_id] : unique_ids_) {
    const std::shared_ptr<Copy> copy = table->cached();
    if (copy == nullptr || &copy->device != &device) continue;
    const Worth worth(table->keyspace().shielded[device.tier_index].load(),
                      table->heat / static_cast<double>(table->size));
    if (coldest == nullptr || worth < least) std::tie(coldest, least) = std::tie(table, worth);
  }
  lock.unlock();
  if (BlockStore* store = blocks_->FindStore(device)) {
    const std::optional<Worth> segment = store->LeastWorth();
    if (segment && (coldest == nullptr || *segment < least) && store->EvictOne()) return true;
  }
  if (coldest != nullptr) Evict(coldest);
  return coldest != nullptr;
}

// A copy that cannot be removed now is found again at the next start.
void Tables::Discard(const std::shared_ptr<Copy>& copy, const std::string& unique_id) {
  if (copy == nullptr || copy->device.left_out()) return;
  RemoveFile(system_, PathOf(copy->device, unique_id)).PermitUncheckedError();
}

}  // namespace kaiso::storage
