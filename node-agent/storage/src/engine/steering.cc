#include "engine/steering.h"

#include <rocksdb/convenience.h>

#include <algorithm>
#include <utility>

#include "engine/cuts.h"
#include "engine/leeway.h"
#include "fs/placement_listener.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kRestAfter = 1s;
constexpr Clock::duration kWrittenWithin = 1min;
// RocksDB's own distances from the trigger to slowing writers, and from there to stopping them.
constexpr size_t kFilesToSlowDown = 16;

// RocksDB runs a merge's second half outside its pool of threads, so the process allows one at a time.
std::mutex second_half_thread;

size_t TriggerFiles(const TreeShape& shape) { return (shape.stage == 0 ? 1 : 2) * shape.pile_files + kUsualPileFiles; }

// A pile that outgrew its room would push the stage onto the slow tier, where each merge would rewrite it.
size_t SlowdownFiles(const TreeShape& shape) {
  if (shape.stage == 0) return TriggerFiles(shape) + kFilesToSlowDown;
  return std::max<size_t>(shape.pile_files * 3 / 2,
                          shape.pile_files + 4);  // No overflow begins before a pile is whole.
}

}  // namespace

void Steering::Start(rocksdb::DB& db) {
  {
    std::scoped_lock lock(mutex_);
    db_ = &db;
  }
  overwrites_.Start(db.GetLatestSequenceNumber());
  Review();
}

void Steering::Stop() {
  std::scoped_lock reviewing(review_mutex_);
  std::unique_lock lock(mutex_);
  rocksdb::DB* db = std::exchange(db_, nullptr);
  ClaimShare(0);
  SetPile(0);
  overflow_.End();
  if (Idle()) return;
  for (Lane* lane : {&merging_, &shedding_}) {
    if (rocksdb::Env::Default()->UnSchedule(lane, rocksdb::Env::LOW) > 0) lane->job.reset();
  }
  lock.unlock();
  rocksdb::CancelAllBackgroundWork(db, /*wait=*/false);
  lock.lock();
  idle_.wait(lock, [this] { return Idle(); });
}

bool Steering::Wanted(const Scheme& scheme) const {
  return scheme.informed_compaction || scheme.deferred_compaction || scheme.staging_compaction ||
         scheme.overflow_bytes > 0 || shape_ != TreeShape() || mode_ != Overflow::Mode::kOff || cramped_ ||
         shape_in_doubt_;
}

Tree Steering::ReadTree() const {
  rocksdb::ColumnFamilyMetaData family;
  db_->GetColumnFamilyMetaData(&family);
  Tree tree;
  for (const rocksdb::LevelMetaData& level : family.levels) {
    for (const rocksdb::SstFileMetaData& file : level.files) {
      const std::shared_ptr<StoredFile> table = folder_->Find(file.relative_filename);
      tree[level.level].push_back({file.name, file.smallestkey, file.largestkey, file.size,
                                   table == nullptr ? 0 : table->heat.load(), file.being_compacted});
    }
  }
  return tree;
}

// Returns the instance's part of the bytes of all that are being written.
double Steering::ClaimShare(uint64_t bytes) {
  const uint64_t all = folder_->tiers().activity().written_instance_bytes +=
      bytes - std::exchange(claimed_bytes_, bytes);
  return all == 0 ? 0 : static_cast<double>(bytes) / static_cast<double>(all);
}

void Steering::SetPile(size_t files) {
  const auto deferred = [](uint64_t pile) { return SubtractOrZero(pile, kUsualPileFiles - 1); };
  folder_->tiers().activity().deferred_tables += deferred(files) - deferred(pile_files_.exchange(files));
  if (files < 2) probes_ = seeks_ = 0;
}

void Steering::Review() {
  std::scoped_lock reviewing(review_mutex_);
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const Scheme> scheme = folder_->tiers().scheme();
  if (db_ == nullptr || halted_) return;
  if (!Wanted(*scheme)) {
    leeway_ = {};
    ClaimShare(0);
    Owe(0);
    return;
  }
  const Clock::time_point now = Clock::now();
  if (const auto sequence = db_->GetLatestSequenceNumber(); std::exchange(sequence_, sequence) != sequence) {
    rests_at_ = now + kRestAfter;
    resting_ = false;
  }
  const bool resting = rests_at_ && now >= *rests_at_;
  const bool written = flushed_at_.load() != Clock::time_point() && now - flushed_at_.load() < kWrittenWithin;
  if (!written) ClaimShare(0);
  // Hundreds of idle instances must cost next to nothing.
  const uint64_t reads = probes_ + seeks_;
  const bool read = std::exchange(reviewed_reads_, reads) != reads;
  const bool new_scheme = std::exchange(reviewed_scheme_, scheme) != scheme;
  if (!changed_.exchange(false) && !read && !new_scheme && !resting && mode_ == Overflow::Mode::kOff && !cramped_)
    return;
  if (resting) rests_at_.reset();
  resting_ |= resting;

  const Tree tree = ReadTree();
  uint64_t bytes = 0;
  for (const auto& level : tree) {
    for (const TreeTable& table : level) bytes += table.bytes;
  }
  const double share = ClaimShare(bytes);
  if (!written) ClaimShare(0);
  leeway_ = LeewayOf(*folder_, *scheme, config_, share);
  leeway_.overwritten = overwrites_.share();
  const bool cramped = Cramped(*db_);
  // The overflow takes the room that the shape goes by, but only for a while.
  const TreeShape shape = mode_ == Overflow::Mode::kOff ? ShapeFor(tree, leeway_, shape_) : shape_;
  const Overflow::Mode mode = overflow_.Review(*db_, tree, SlowdownFiles(shape), hurried_.exchange(false) || cramped);
  if (shape != shape_ || mode != mode_ || cramped != cramped_ || shape_in_doubt_) {
    lock.unlock();
    const Status reshaped = Reshape(shape, mode, cramped);
    lock.lock();
    if (std::exchange(mode_, mode) != mode) changed_ = true;
    shape_ = shape;
    cramped_ = cramped;
    shape_in_doubt_ = !reshaped.ok();
    if (shape_in_doubt_) changed_ = true;
    if (reshaped.ok()) ++steps_;
  }
  Steer();
}

// A pile there only spares the device while writers need it. Above a slow tier it spares writes, so it waits longer.
void Steering::WatchForPause() {
  if (pile_files_ < kUsualPileFiles) return;
  std::scoped_lock lock(mutex_);
  if (db_ == nullptr || resting_ || !leeway_.sole_tier) return;
  const rocksdb::SequenceNumber sequence = db_->GetLatestSequenceNumber();
  if (std::exchange(watched_sequence_, sequence) != sequence) return;
  uint64_t unflushed = 0;
  db_->GetIntProperty(rocksdb::DB::Properties::kNumImmutableMemTable, &unflushed);
  resting_ = unflushed == 0;  // Otherwise the writers may be waiting for a flush.
  if (resting_) Steer();
}

uint64_t Steering::Owe(uint64_t bytes) {
  return folder_->tiers().activity().owed_bytes += bytes - owed_bytes_.exchange(bytes);
}

// One that owes next to nothing does not pay for the others.
bool Steering::Cramped(rocksdb::DB& db) {
  uint64_t own = 0;
  db.GetIntProperty(rocksdb::DB::Properties::kEstimatePendingCompactionBytes, &own);
  const uint64_t all = Owe(own);
  return own >= config_.memtable_bytes && IsCramped(all, folder_->RoomForTables(), cramped_);
}

// While the overflow is in use, it slows the writers. RocksDB stops them far past its bound, and in lazy mode never.
Status Steering::Reshape(const TreeShape& shape, Overflow::Mode mode, bool cramped) {
  const bool lifted = mode != Overflow::Mode::kOff;
  const size_t stop = TriggerFiles(shape) + 2 * kFilesToSlowDown + (lifted ? kMostOverflowFiles : 0);
  const uint64_t pending_bytes = lifted ? Overflow::kStopPendingBytes : Overflow::kSlowdownPendingBytes;
  return FromRocksDb(db_->SetOptions({
      {"max_bytes_for_level_multiplier", std::to_string(shape.LevelRatio())},
      {"max_bytes_for_level_base", std::to_string(std::max(shape.base_bytes, config_.base_level_bytes))},
      {"level0_file_num_compaction_trigger", std::to_string(TriggerFiles(shape))},
      {"level0_slowdown_writes_trigger", std::to_string(lifted ? stop : SlowdownFiles(shape))},
      {"level0_stop_writes_trigger", std::to_string(stop)},
      {"soft_pending_compaction_bytes_limit", std::to_string(cramped ? config_.memtable_bytes : pending_bytes)},
      {"disable_auto_compactions", mode == Overflow::Mode::kLazy ? "true" : "false"},
  }));
}

void Steering::OnFlushBegin(rocksdb::DB* /*db*/, const rocksdb::FlushJobInfo& /*flush*/) {
  std::unique_lock lock(mutex_);
  const uint64_t merge_bytes = shape_.pile_bytes;
  lock.unlock();
  FlushDiversion() = {overflow_.ChooseTier(merge_bytes), overflow_.mode() == Overflow::Mode::kLazy};
}

// With two memtables, RocksDB stops the writers when both are full, and has no reason to while L0 is short.
void Steering::OnStallConditionsChanged(const rocksdb::WriteStallInfo& stall) {
  if (stall.condition.cur != rocksdb::WriteStallCondition::kStopped || !overflow_.NoteLateFlush()) return;
  changed_ = true;
  call_review_();
}

void Steering::OnFlushCompleted(rocksdb::DB* db, const rocksdb::FlushJobInfo& flush) {
  overwrites_.NoteFlush(flush, db->GetLatestSequenceNumber(), config_.memtable_bytes);
  flushed_at_ = Clock::now();
  changed_ = true;
  std::string files = "0";
  db->GetProperty(rocksdb::DB::Properties::kNumFilesAtLevelPrefix + "0", &files);
  if (overflow_.NoteFiles(std::stoul(files)) || Cramped(*db) != cramped_) call_review_();
  std::scoped_lock lock(mutex_);
  resting_ = false;
  Steer();
}

void Steering::Nudge() {
  changed_ = true;
  std::scoped_lock lock(mutex_);
  Steer();
}

void Steering::Steer() {
  if (db_ == nullptr || halted_) return;
  if (mode_ == Overflow::Mode::kLazy) {
    if (!shedding_.job) Launch(shedding_, PlanCatchUp(ReadTree(), leeway_, shape_));
    return;
  }
  const bool piling = shape_.pile_files > 0;
  if (!piling) SetPile(0);
  if (!piling && !leeway_.informed) return;
  const Tree tree = ReadTree();
  if (piling) SetPile(tree[0].size());
  uint64_t base_level = kLastLevel;
  db_->GetIntProperty(rocksdb::DB::Properties::kBaseLevel, &base_level);
  const PileLoad load{static_cast<double>(probes_), static_cast<double>(seeks_), resting_};
  if (!merging_.job) Launch(merging_, PlanMerge(tree, leeway_, shape_, static_cast<int>(base_level), load));
  if (!shedding_.job) Launch(shedding_, PlanShed(tree, leeway_, shape_));
}

void Steering::Launch(Lane& lane, std::optional<Compaction> job) {
  if (!job) return;
  lane.job = std::move(job);
  const auto run = [](void* argument) {
    Lane& launched = *static_cast<Lane*>(argument);
    launched.steering.Run(launched);
  };
  rocksdb::Env::Default()->Schedule(run, &lane, rocksdb::Env::LOW, /*tag=*/&lane);
}

void Steering::Run(Lane& lane) {
  std::unique_lock lock(mutex_);
  rocksdb::DB* db = db_;
  const Compaction job = lane.job.value_or(Compaction());
  const bool catching_up = mode_ == Overflow::Mode::kLazy;
  // After its writers have paused, one half of a pile is merged while the other waits for its device.
  std::unique_lock second_half(second_half_thread, std::defer_lock);
  const bool halved = resting_ && &lane == &merging_ && config_.background_threads > 2 && second_half.try_lock();
  lock.unlock();
  const Cuts cuts(job.cuts);
  rocksdb::CompactionOptions options;
  options.max_subcompactions = halved ? 2 : 1;
  options.output_file_size_limit = config_.table_file_bytes;
  // RocksDB refuses it if one of its own has taken an input meanwhile, and reports any failure of I/O as its own.
  const bool done = db != nullptr && !halted_ && db->CompactFiles(options, job.inputs, job.output_level).ok();
  if (halved) second_half.unlock();
  lock.lock();
  lane.job.reset();
  changed_ = true;
  if (done) {
    ++steps_;
    Activity& activity = folder_->tiers().activity();
    if (!catching_up) ++(&lane == &merging_ ? activity.staging_compactions : activity.informed_compactions);
    if (&lane == &merging_) probes_ = seeks_ = 0;
    Steer();
  }
  idle_.notify_all();
}

void Steering::Await(bool resting) {
  if (resting && overflow_.mode() != Overflow::Mode::kOff) hurried_ = true;
  Review();
  std::unique_lock lock(mutex_);
  resting_ |= resting;
  Steer();
  idle_.wait(lock, [this] { return Idle(); });
}

uint64_t Steering::steps() {
  std::scoped_lock lock(mutex_);
  return steps_;
}

}  // namespace kaiso::storage
