#include "move/block_keeper.h"

#include <algorithm>

#include "move/table_tail.h"
#include "tier/block_cache.h"

namespace kaiso::storage {
namespace {

constexpr uint64_t kTailPieceBytes = 16 * kKiB;
constexpr size_t kMaxTailsPerRound = 64;
constexpr uint64_t kDriveWritesPerDay = 3;
// A small capacity is a folder on a larger device, which stands more than its size suggests.
constexpr uint64_t kLeastWearRate = 8 * kMiB;

uint64_t WearRate(const TierSet& tiers, const Device& device) {
  const uint64_t given = tiers.scheme()->tiers[device.tier_index].block_write_bytes_per_second;
  return given != 0 ? given : std::max(device.space.capacity() / 86400 * kDriveWritesPerDay, kLeastWearRate);
}

}  // namespace

void BlockKeeper::Fit(const TableList& tables, std::span<const TableView> views, std::span<const Move> moves) {
  if (budgets_.empty()) return;
  std::vector<std::optional<DeviceIndex>> cached;
  for (const TableView& view : views) cached.push_back(view.cached);
  for (const Move& move : moves) {
    if (move.kind == Move::Kind::kEvict) cached[move.table].reset();
    if (move.kind == Move::Kind::kFill) cached[move.table] = move.target;
    if (move.keep_cached) cached[move.table] = views[move.table].home;
  }
  std::vector<uint64_t> copies(budgets_.size());
  for (size_t index = 0; index < views.size(); ++index) {
    if (cached[index]) copies[*cached[index]] += views[index].bytes;
  }
  std::vector<BlockStore*> stores = tiers_.tables().blocks().Stores();
  std::erase_if(stores, [&](const BlockStore* store) { return store->device.index >= budgets_.size(); });
  for (BlockStore* store : stores) {
    const DeviceIndex index = store->device.index;
    const uint64_t segment_bytes = BlockStore::SegmentBytesFor(most_block_bytes_[index]);
    // One segment's room is for the blocks that are carried over.
    const uint64_t room = SubtractOrZero(budgets_[index], copies[index] + segment_bytes);
    store->SetLimits(std::min(room, most_block_bytes_[index]), segment_bytes, WearRate(tiers_, store->device));
  }
  missing_tails_.resize(std::min(missing_tails_.size(), kMaxTailsPerRound));
  for (const Tail& tail : missing_tails_) CacheTail(*tables[tail.table], *tail.store);
  for (BlockStore* store : stores) {
    if (store->device.works()) store->Trim();
  }
  tiers_.tables().blocks().WakeWriter();
}

// A tail that cannot be read is left for the table's own readers to report.
void BlockKeeper::CacheTail(StoredFile& table, BlockStore& store) {
  BlockCache& cache = tiers_.tables().blocks();
  if (!table.home()->device.works() || !table.OpenHome().ok()) return;
  if (std::scoped_lock lock(table.links_mutex); !table.links.empty())
    cache.ClaimTail(table, table.links.front(), BlockCache::TailClaim::kNew);
  if (cache.IndexOf(table.tail->owner()) != table.tail) return;
  std::string bytes;
  const std::shared_ptr<Copy> home = table.home();
  for (uint64_t at = 0; at < TailBytes(table); at += kTailPieceBytes) {
    const uint64_t offset = TailStart(table) + at;
    if (const auto hit = table.tail->Find(cache.slots(), offset); hit && &hit->segment->device == &store.device)
      continue;
    if (bytes.empty()) {
      bytes.resize(TailBytes(table));
      if (!store.TakesMore() || !home->reader->Read(TailStart(table), bytes).ok()) return;
      home->device.background_read_bytes += bytes.size();
    }
    if (!store.Keep(*table.tail, offset, std::string_view(bytes).substr(at, kTailPieceBytes))) return;
  }
}

}  // namespace kaiso::storage
