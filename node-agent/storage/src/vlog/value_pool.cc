#include "vlog/value_pool.h"

#include <rocksdb/table.h>

#include <format>

#include "vlog/vlog.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// An instance's marks are so many memtables' worth. The node's are so many sixteenths of the fastest tier.
constexpr std::array<uint64_t, 3> kMarks{5, 6, 8};
constexpr uint64_t kMarksPerFastTier = 16;
// The rest is for the log, the buffers and the indexes' own compactions.
constexpr double kMostIndexShare = 0.5;

}  // namespace

ValuePool::ValuePool(TierSet& tiers, LsmPool& indexes)
    : tiers_(tiers),
      indexes_(indexes),
      cache_(indexes.options().table_factory->GetOptions<rocksdb::BlockBasedTableOptions>()->block_cache,
             indexes.config()),
      reads_(tiers.activity()) {
  Review();
}

void ValuePool::StartCollecting() {
  for (std::optional<Periodic>& collector : collectors_) {
    collector.emplace(500ms, [this](const std::stop_token& stop) {
      for (bool again = true; again && !stop.stop_requested();) {
        again = false;
        members_.ForEach([&](Vlog& member) { again |= member.Collect(); });
      }
    });
  }
  reviewer_.emplace(1s, [this](const std::stop_token&) {
    Review();
    // Deleted keys leave an index only by compaction.
    bool any_full = false;
    members_.ForEach([&](Vlog& member) { any_full |= !member.Refusal().ok(); });
    if (any_full) indexes_.ReclaimNow();
  });
}

void ValuePool::Wake() {
  for (std::optional<Periodic>& collector : collectors_) {
    if (collector) collector->Wake();
  }
}

void ValuePool::Review() {
  uint64_t fast_bytes = 0;
  for (const Device* device : tiers_.DevicesOf(tiers_.FirstDataTier())) fast_bytes += device->space.capacity();
  fast_bytes_ = fast_bytes;
  uint64_t buffering = 0;
  std::map<const Device*, uint64_t> index_bytes;
  members_.ForEach([&](Vlog& member) {
    buffering += member.buffer_bytes() > 0 ? 1 : 0;
    index_bytes[&member.IndexDevice()] += member.IndexBytes();
  });
  buffering_ = buffering;
  std::scoped_lock lock(mutex_);
  index_bytes_ = std::move(index_bytes);
}

bool ValuePool::IsOver(Mark mark, uint64_t buffer_bytes) const {
  const uint64_t units = kMarks[static_cast<size_t>(mark)];
  if (buffer_bytes >= units * config().memtable_bytes) return true;
  const uint64_t for_node = units * fast_bytes_ / kMarksPerFastTier;
  return totals().buffer_bytes >= for_node && buffer_bytes >= for_node / std::max<uint64_t>(buffering_, 1);
}

// A chunk may reach a few times this, and offsets in it have 32 bits.
uint64_t ValuePool::ChunkBytes() const { return std::min(config().table_file_bytes, 512 * kMiB); }

uint64_t ValuePool::BufferBytes() const {
  return std::min({ChunkBytes(), config().memtable_bytes / 2, fast_bytes_ / kMarksPerFastTier / 2});
}

Status ValuePool::CheckIndexRoom(const Device& device) const {
  if (device.tier_index == tiers_.LastDataTier()) return Status::OK();  // The node as a whole says when it is full.
  const uint64_t most = ShareOf(device.space.capacity(), kMostIndexShare);
  std::scoped_lock lock(mutex_);
  const auto found = index_bytes_.find(&device);
  if (found == index_bytes_.end() || found->second <= most) return Status::OK();
  return Status::NoSpace(std::format("the fast tier \"{}\" is full: vlog indexes take {} bytes of {}, and may take {}",
                                     device.tier.name, found->second, device.path, most));
}

}  // namespace kaiso::storage
