#include "engine/overflow.h"

#include <algorithm>
#include <thread>

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// A tier must have room for the overflow, for the output of its drain, and for as much again.
constexpr uint64_t kRoomPerOverflow = 3;
constexpr uint64_t kLeastMemtables = 2;
// It is drained once there is a get for every so many writes.
constexpr uint64_t kWritesPerRead = 16;
// A burst is over once a window has less than this share of its rate.
constexpr Clock::duration kWindow = 400ms;
constexpr double kQuietShare = 0.25;
// RocksDB's own rate for slowed writers.
constexpr double kLeastFullRate = 16 * kMiB;

double FillByFiles(size_t level0_files, size_t kept_files) {
  return static_cast<double>(SubtractOrZero(level0_files, kept_files)) / kMostOverflowFiles;
}

}  // namespace

Backlog Overflow::BacklogOf(rocksdb::DB& db, const Tree& tree, size_t slowdown_files) {
  Backlog backlog{.level0_files = tree[0].size(),
                  .slowdown_files = slowdown_files,
                  .memtable_bytes = config_.memtable_bytes,
                  .flush_is_late = flush_was_late_.exchange(false),
                  .slowdown_pending_bytes = kSlowdownPendingBytes};
  db.GetIntProperty(rocksdb::DB::Properties::kEstimatePendingCompactionBytes, &backlog.pending_bytes);
  for (size_t newest_first = 0; newest_first < tree[0].size(); ++newest_first) {
    const uint64_t bytes = tree[0][newest_first].bytes;
    backlog.level0_bytes += bytes;
    if (newest_first + KeptFiles(slowdown_files) < tree[0].size()) backlog.newest_bytes += bytes;
  }
  return backlog;
}

// Of the node's overflows together.
uint64_t Overflow::Bound(rocksdb::DB& db, const Tree& tree, const Backlog& backlog) const {
  // The drain rewrites the rest of L0 and the level beneath it too.
  uint64_t base_level = kLastLevel;
  db.GetIntProperty(rocksdb::DB::Properties::kBaseLevel, &base_level);
  uint64_t rewritten = SubtractOrZero(backlog.level0_bytes, OverflowBytes(backlog));
  for (const TreeTable& table : tree[std::min<uint64_t>(base_level, kLastLevel)]) rewritten += table.bytes;
  const uint64_t room = SubtractOrZero(folder_.RoomForTables() + folder_.tiers().activity().overflow.bytes, rewritten);
  return std::min(folder_.tiers().scheme()->overflow_bytes, room / kRoomPerOverflow);
}

Overflow::Mode Overflow::Review(rocksdb::DB& db, const Tree& tree, size_t slowdown_files, bool hurry) {
  auto& totals = folder_.tiers().activity().overflow;
  const Backlog backlog = BacklogOf(db, tree, slowdown_files);
  const uint64_t bound = Bound(db, tree, backlog);
  const bool allowed = bound >= kLeastMemtables * config_.memtable_bytes;
  const Clock::time_point now = Clock::now();
  if (mode_ == Mode::kOff) {
    urgent_files_ = allowed ? KeptFiles(slowdown_files) : SIZE_MAX;
    if (!allowed || !StallIsComing(backlog)) return Mode::kOff;
    flushes_ = reads_ = writes_ = written_bytes_ = 0;
    window_ = {switched_at_ = now};
    urgent_files_ = 0;
    kept_files_ = KeptFiles(slowdown_files);
    fill_ = 0;
    full_rate_ = kLeastFullRate;
    mode_ = Mode::kLazy;
    ++totals.replicas;
    ++totals.switches;
  }
  SetBytes(OverflowBytes(backlog));
  // One that has put nothing there does not pay for the others.
  const double by_bytes =
      bytes_ == 0 ? 0 : static_cast<double>(totals.bytes) / static_cast<double>(std::max<uint64_t>(bound, 1));
  if (fill_ < kSlowFromFill)
    full_rate_ =
        std::max(static_cast<double>(written_bytes_) / Seconds(now - switched_at_ + 1ms).count(), kLeastFullRate);
  fill_ = std::max(by_bytes, FillByFiles(backlog.level0_files, kept_files_));

  const bool quiet = BurstIsOver(now) || hurry;
  const bool read = reads_ * kWritesPerRead > writes_;
  if (quiet || read || fill_ >= kDrainFromFill) mode_ = Mode::kEager;
  // Without an overflow, RocksDB's own limits stop the writers until compaction has caught up.
  const bool forbidden = folder_.tiers().scheme()->overflow_bytes == 0;
  if (forbidden || (mode_ == Mode::kEager && HasCaughtUp(backlog) && (quiet || flushes_ > 0))) {
    End();
    urgent_files_ = allowed ? KeptFiles(slowdown_files) : SIZE_MAX;
  }
  return mode_;
}

// The bound on files holds even if reviews, which all instances share, are stuck on another's device.
bool Overflow::NoteFiles(size_t level0_files) {
  if (mode_ != Mode::kOff) fill_ = std::max(fill_.load(), FillByFiles(level0_files, kept_files_));
  return level0_files >= urgent_files_;
}

bool Overflow::BurstIsOver(Clock::time_point now) {
  if (now - window_.at < kWindow) return false;
  const auto last = std::exchange(window_, {now, written_bytes_});
  const double rate = static_cast<double>(window_.written_bytes - last.written_bytes) / Seconds(now - last.at).count();
  return rate <= kQuietShare * static_cast<double>(window_.written_bytes) / Seconds(now - switched_at_).count();
}

void Overflow::SetBytes(uint64_t bytes) {
  auto& totals = folder_.tiers().activity().overflow;
  totals.drained_bytes += SubtractOrZero(bytes_, bytes);
  totals.written_bytes += SubtractOrZero(bytes, bytes_);
  totals.bytes += bytes - std::exchange(bytes_, bytes);
}

void Overflow::End() {
  if (mode_.exchange(Mode::kOff) == Mode::kOff) return;
  fill_ = 0;
  SetBytes(0);
  --folder_.tiers().activity().overflow.replicas;
}

std::optional<TierIndex> Overflow::ChooseTier(uint64_t kept_bytes) {
  if (mode_ == Mode::kOff) return std::nullopt;
  ++flushes_;
  const std::shared_ptr<const Scheme> scheme = folder_.tiers().scheme();
  const KeyspaceActivity& keyspace = folder_.keyspace();
  std::vector<OverflowTier> tiers;
  for (const auto route = folder_.route(); Device* device : route->homes) {
    const TierIndex tier = device->tier_index;
    // A scheme may keep L0 off a faster tier on purpose.
    if (!route->IsMain(*device) || !device->usable() || tier < scheme->TierOf(keyspace.id, 0)) continue;
    // Past the mark, the mover would make room at the slow tier's cost.
    const uint64_t mark = ShareOf(device->space.capacity(), scheme->tiers[tier].migrate_below_free);
    const uint64_t kept = mark + (tier == scheme->TierOf(keyspace.id, 0) ? kept_bytes : 0);
    tiers.push_back({tier, device->space.Room(Use::kTable) - static_cast<int64_t>(kept),
                     device->costs().stream_write_bytes_per_second, static_cast<double>(device->gate.Present())});
  }
  return ChooseOverflowTier(tiers, config_.memtable_bytes);
}

void Overflow::Pace(uint64_t writes, uint64_t bytes) {
  if (mode_.load(std::memory_order_relaxed) == Mode::kOff) return;
  writes_.fetch_add(writes, std::memory_order_relaxed);
  written_bytes_.fetch_add(bytes, std::memory_order_relaxed);
  const double fill = fill_;
  if (fill < kSlowFromFill) return;
  const Seconds cost(static_cast<double>(bytes) / (full_rate_ * SpeedAt(fill)));
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(pace_mutex_);
  // A sleep is longer than a small write's cost, so those within a millisecond pass together.
  next_slot_ = std::min(std::max(next_slot_, now - 1ms) + std::chrono::duration_cast<Clock::duration>(cost), now + 1s);
  const Clock::time_point slot = next_slot_;
  lock.unlock();
  if (slot <= now) return;
  std::this_thread::sleep_until(slot);
  folder_.tiers().activity().overflow.stall_nanos += std::chrono::nanoseconds(slot - now).count();
}

Status Overflow::Refusal() const {
  return mode_ == Mode::kOff || fill_ < 1
             ? Status::OK()
             : Status::Busy("the overflow is full, since writes have outrun compaction for too long");
}

}  // namespace kaiso::storage
