#include "tier/block_cache.h"

#include <xxhash.h>

#include <format>

namespace kaiso::storage {
namespace {

// Never 0, which stands for none.
uint64_t OwnerOf(std::string_view name) { return (XXH3_64bits(name.data(), name.size()) | 1) & ~kOwnerHoldsValues; }

}  // namespace

void BlockCache::StartWriter() {
  writer_.emplace(std::chrono::seconds(1), [this](const std::stop_token&) { Write(); });
}

void BlockCache::WakeWriter() {
  if (writer_) writer_->Wake();
}

void BlockCache::Write() {
  for (BlockStore* store : Stores()) store->Write();
}

void BlockCache::Flush() {
  for (BlockStore* store : Stores()) store->Flush();
}

BlockStore& BlockCache::StoreOn(Device& device) {
  std::scoped_lock lock(stores_mutex_);
  std::unique_ptr<BlockStore>& store = stores_[device.index];
  if (store == nullptr) store = std::make_unique<BlockStore>(*this, device);
  return *store;
}

BlockStore* BlockCache::FindStore(const Device& device) const {
  std::scoped_lock lock(stores_mutex_);
  const auto found = stores_.find(device.index);
  return found == stores_.end() ? nullptr : found->second.get();
}

std::vector<BlockStore*> BlockCache::Stores() const {
  std::scoped_lock lock(stores_mutex_);
  std::vector<BlockStore*> stores;
  for (const auto& entry : stores_) stores.push_back(entry.second.get());
  return stores;
}

Status BlockCache::Load(Device& device, const std::string& name) {
  std::vector<BlockRecord> records;
  Slot slot = 0;
  Status loaded = StoreOn(device).Load(name, &records, &slot);
  if (loaded.IsNotSupported()) {
    events_.Add(Severity::kWarning, std::format("dropped {}/cache/{}: {}", device.path, name, MessageOf(loaded)));
  }
  KAISO_RETURN_IF_ERROR(loaded);
  std::scoped_lock lock(owners_mutex_);
  for (const BlockRecord& record : records) {
    std::shared_ptr<BlockIndex>& index = owners_[record.owner];
    if (index == nullptr) {
      index = NewBlockIndex();
      index->Adopt(record.owner, nullptr);
      unclaimed_.insert(record.owner);
    }
    index->Insert(record.In(slot));
  }
  return Status::OK();
}

void BlockCache::Claim(const std::shared_ptr<BlockIndex>& index, uint64_t owner) {
  std::scoped_lock lock(owners_mutex_);
  if (index->owner() != 0 || (owners_.contains(owner) && unclaimed_.erase(owner) == 0)) return;
  index->Adopt(owner, std::exchange(owners_[owner], index).get());
}

void BlockCache::Claim(StoredFile& table, const std::string& unique_id) {
  Claim(table.blocks, OwnerOf(unique_id) | (table.holds_values ? kOwnerHoldsValues : 0));
}

void BlockCache::ClaimTail(StoredFile& table, const std::string& link, TailClaim claim) {
  const uint64_t owner = OwnerOf(std::format("{} {}", link, table.size.load()));
  std::unique_lock lock(owners_mutex_);
  if (unclaimed_.contains(owner) == (claim == TailClaim::kNew)) return;
  lock.unlock();
  Claim(table.tail, owner);
}

void BlockCache::DropUnclaimed() {
  std::scoped_lock lock(owners_mutex_);
  for (const uint64_t owner : std::exchange(unclaimed_, {})) owners_.extract(owner).mapped()->Close();
}

void BlockCache::Forget(BlockIndex& index) {
  std::scoped_lock lock(owners_mutex_);
  index.Close();
  const auto found = owners_.find(index.owner());
  if (found != owners_.end() && found->second.get() == &index) owners_.erase(found);
}

void BlockCache::Forget(StoredFile& table) {
  Forget(*table.blocks);
  Forget(*table.tail);
}

bool BlockCache::DistrustTail(StoredFile& table) {
  if (table.tail == nullptr || !table.tail->active()) return false;
  Forget(*table.tail);
  return true;
}

std::shared_ptr<BlockIndex> BlockCache::IndexOf(uint64_t owner) const {
  std::scoped_lock lock(owners_mutex_);
  const auto found = owners_.find(owner);
  return found == owners_.end() ? nullptr : found->second;
}

void BlockCache::Survey() {
  std::scoped_lock lock(owners_mutex_);
  const std::vector<BlockStore*> stores = Stores();
  const std::vector<Slot> retired = slots_.TakeRetired();
  std::vector<SlotTally> tallies(slots_.count());
  for (const Slot slot : retired) tallies[slot].retired = true;
  for (BlockStore* store : stores) store->BeginSurvey(tallies);
  uint64_t memory = 0;
  for (const auto& [owner, index] : owners_) {
    index->Survey(tallies);
    memory += index->census().memory_bytes;
  }
  for (BlockStore* store : stores) store->EndSurvey(tallies);
  slots_.Free(retired);
  index_bytes_ = memory;
}

uint64_t BlockCache::memory_bytes() const {
  uint64_t total = index_bytes_;
  for (const BlockStore* store : Stores()) total += store->memory_bytes();
  return total;
}

}  // namespace kaiso::storage
