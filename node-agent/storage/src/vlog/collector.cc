// What the collector does next. collector_moves.cc does it.
#include "vlog/collector.h"

#include <algorithm>
#include <format>
#include <thread>

#include "vlog/value_pool.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// Once writes have paused this long, the buffers make room: soon for the sake of the cache, and else in the end.
constexpr Clock::duration kRestBesideReads = 2s;
constexpr Clock::duration kRestWhenIdle = 1min;
constexpr std::chrono::milliseconds kRestBetweenUrgedSweeps = 3s;
// Counting takes no more than about one part in so many of a thread.
constexpr int kTimePerCensusTime = 4;
constexpr double kPressedFreeShare = 0.12;
constexpr uint64_t kPressedFreeChunks = 4;

bool IsPressed(const Folder& folder, uint64_t chunk_bytes) {
  const std::shared_ptr<const Route> route = folder.route();
  const TierIndex tier = folder.tiers().LastDataTier();
  uint64_t capacity = 0;
  uint64_t room = 0;
  for (const Device* device : route->homes) {
    if (device->tier_index != tier || !route->KeepsTo(*device)) continue;
    capacity += device->space.capacity();
    room += std::max<int64_t>(device->space.Room(Use::kTable), 0);
  }
  return room < std::max(ShareOf(capacity, kPressedFreeShare), kPressedFreeChunks * chunk_bytes);
}

}  // namespace

void Collector::Begin() {
  std::scoped_lock working(work_mutex_);
  for (const auto& [number, file] : the_.files.InUse()) uncounted_bytes_ += file->stored->size;
  RecountBuffers();
  Account();
}

Collector::~Collector() {
  auto& totals = the_.pool.totals();
  totals.buffer_bytes -= buffer_bytes_;
  totals.garbage_bytes -= garbage_bytes_;
  for (const auto& [stored, bytes] : logical_bytes_) stored->logical_bytes -= bytes;
}

void Collector::CountBuffered(uint64_t bytes) {
  buffer_bytes_ += bytes;
  the_.pool.totals().buffer_bytes += bytes;
}

// Writers count what they add meanwhile, so this may be off by their last writes until the next call.
void Collector::RecountBuffers() {
  uint64_t bytes = 0;
  for (const auto& buffer : SoundFiles(/*chunks=*/false)) bytes += buffer->stored->size;
  the_.pool.totals().buffer_bytes += bytes - buffer_bytes_.exchange(bytes);
}

uint64_t Collector::Estimate(std::string_view start, std::string_view end, double index_share) const {
  std::scoped_lock lock(census_mutex_);
  return census_.BytesBetween(start, end, index_share) +
         ShareOf(uncounted_bytes_ + the_.index.PeekChanges().logged_bytes, index_share);
}

bool Collector::TryStep() {
  const std::unique_lock working(work_mutex_, std::try_to_lock);
  if (!working || stopped_ || Clock::now() < next_try_) return false;
  // Hundreds of idle instances must cost next to nothing.
  const bool stirred = buffer_bytes_ > 0 || the_.index.PeekChanges() != Index::Changes() || scanned_.IsDue();
  if (!stirred && Clock::now() < rests_until_) return false;
  bool worked = false;
  const Status status = Step(&worked);
  if (!status.ok()) next_try_ = Clock::now() + 1s;
  const auto rest = std::min<Clock::duration>(5s, Clock::duration(the_.pool.config().reclaim_within) / 8);
  rests_until_ = worked ? Clock::time_point() : Clock::now() + rest;
  if (!std::exchange(failing_, !status.ok()) && !status.ok() && !stopped_) {
    the_.folder.tiers().events().Add(Severity::kWarning, std::format("{} cannot collect its values: {}",
                                                                     the_.folder.directory(), MessageOf(status)));
  }
  return worked && status.ok();
}

Status Collector::WorkOff() {
  std::scoped_lock working(work_mutex_);
  next_census_ = {};
  for (bool worked = true; worked;) KAISO_RETURN_IF_ERROR(Step(&worked));
  return Status::OK();
}

Status Collector::Sweep() {
  std::unique_lock working(work_mutex_);
  KAISO_RETURN_IF_ERROR(BeginSweep());
  while (to_sweep_) {
    KAISO_RETURN_IF_ERROR(GoOnSweeping());
    if (const Status reclaimed = BuffersAreDue() ? Reclaim() : Status::OK(); !reclaimed.IsNoSpace())
      KAISO_RETURN_IF_ERROR(reclaimed);
    // A checkpoint holds up its shard's writes while it waits.
    working.unlock();
    std::this_thread::sleep_for(100us);
    working.lock();
  }
  return swept_buffers_ ? Status::OK() : EmptyBuffers();
}

Status Collector::Reclaim() { return Evacuate(SoundFiles(/*chunks=*/false), the_.pool.totals().reclaimed_bytes); }

Status Collector::WhileStill(const std::function<Status()>& use) {
  std::scoped_lock working(work_mutex_);
  if (Status emptied = EmptyBuffers(); !emptied.ok() && !emptied.IsNoSpace()) return emptied;
  return use();
}

Status Collector::WholeBytesOf(const ValueFile& file, uint64_t* bytes) {
  if (file.whole_bytes == ValueFile::kUnknown) {
    std::scoped_lock working(work_mutex_);
    if (!counted_) KAISO_RETURN_IF_ERROR(TakeCensus());
  }
  *bytes = file.whole_bytes;
  return Status::OK();
}

Status Collector::Step(bool* worked) {
  *worked = true;
  the_.files.ForgetUnread();
  NoteChanges();
  if (!counted_) return TakeCensus();
  for (const auto& buffer : SoundFiles(/*chunks=*/false)) KAISO_RETURN_IF_ERROR(buffer->FollowHome(the_.folder));
  uint64_t emptied_bytes = 0;
  for (const auto& file : emptied_) emptied_bytes += file->stored->size;
  const CollectionInput survey = Survey();
  if (emptied_bytes >= the_.pool.config().memtable_bytes || (survey.pressed && !emptied_.empty()))
    return DeleteEmptied();

  const auto collect = [&](const std::vector<uint32_t>& numbers) {
    FileList victims;
    for (const uint32_t number : numbers) victims.push_back(the_.files.Find(number));
    return Evacuate(victims, the_.pool.totals().collected_bytes);
  };
  // Where room is short, garbage goes first, since the buffers' values would take the last of it.
  const bool buffers_are_due = BuffersAreDue();
  if (!buffers_are_due || survey.pressed) {
    if (NeedsCensus(survey) && Clock::now() >= next_census_) return TakeCensus();
    if (const std::vector<uint32_t> victims = ChooseVictims(survey); !victims.empty()) return collect(victims);
  }
  // If they find no room, a sweep may make some.
  Status reclaimed = buffers_are_due ? Reclaim() : Status::OK();
  if (buffers_are_due && !reclaimed.IsNoSpace()) return reclaimed;
  if (survey.pressed || buffers_are_due) scanned_.Take();  // Regrouping them would make more garbage.
  if (scanned_.IsDue()) return Regroup();
  if (!emptied_.empty()) return DeleteEmptied();
  if (to_sweep_) return GoOnSweeping();
  if (SweepIsDue()) return BeginSweep();
  *worked = false;
  return reclaimed;
}

void Collector::NoteChanges() {
  std::scoped_lock lock(census_mutex_);
  const Index::Changes changes = the_.index.TakeChanges();
  uncounted_bytes_ += changes.logged_bytes;
  if (changes.logged_bytes > 0) {
    written_at_ = Clock::now();
    was_read_ = false;
  }
  const uint64_t usual_value_bytes = std::max(census_.live_bytes / (census_.live_values + 1), kKiB);
  doubtful_bytes_ += changes.unlogged_writes * usual_value_bytes;
  if (changes.ranges_deleted) doubtful_bytes_ += census_.live_bytes + uncounted_bytes_;
}

// Oldest first.
Collector::FileList Collector::SoundFiles(bool chunks) const {
  FileList files;
  for (const auto& [number, file] : the_.files.InUse()) {
    if (file->name.is_chunk == chunks && !damaged_.contains(number) && std::ranges::count(emptied_, file) == 0)
      files.push_back(file);
  }
  return files;
}

CollectionInput Collector::Survey() const {
  const uint64_t chunk_bytes = the_.pool.ChunkBytes();
  CollectionInput input{.chunk_bytes = chunk_bytes,
                        .doubtful_bytes = doubtful_bytes_ + census_.BytesExpiredBy(the_.tree.expiry_time_ms()),
                        .pressed = IsPressed(the_.folder, chunk_bytes)};
  for (const auto& chunk : SoundFiles(/*chunks=*/true)) {
    const uint64_t bytes = SubtractOrZero(chunk->whole_bytes, kValueFileHeader.size());
    const auto counted = census_.files.find(chunk->name.number);
    input.chunks.push_back(
        {chunk->name.number, bytes, counted == census_.files.end() ? bytes : counted->second.live_bytes});
  }
  return input;
}

bool Collector::BuffersAreDue() {
  const bool resting = Clock::now() - written_at_ >= (was_read_ ? kRestBesideReads : kRestWhenIdle);
  emptying_ = the_.pool.IsOver(emptying_ ? ValuePool::Mark::kLow : ValuePool::Mark::kHigh, buffer_bytes_);
  return (emptying_ || resting) && !SoundFiles(/*chunks=*/false).empty();
}

// It takes what is half the limit old, and looks at least every quarter of it, which leaves a quarter for the work.
bool Collector::SweepIsDue() const {
  using std::chrono::milliseconds;
  const milliseconds limit = the_.pool.urged() ? 0ms : the_.pool.config().reclaim_within;
  const auto due = std::chrono::system_clock::now() - limit / 2;
  // A trickle of deletes on a full node must not keep it sweeping for more than a quarter of the time.
  const Clock::duration rest =
      the_.pool.urged() ? std::max<Clock::duration>(kRestBetweenUrgedSweeps, 4 * sweep_took_) : limit / 4;
  return the_.index.garbage_since_ms() <= std::chrono::duration_cast<milliseconds>(due.time_since_epoch()).count() &&
         (!swept_at_ || Clock::now() - *swept_at_ >= rest);
}

Status Collector::BeginSweep() {
  to_sweep_.reset();
  the_.index.BeginSweep();
  KAISO_RETURN_IF_ERROR(the_.tree.Flush());  // Values expire by the time that is durable.
  // Without room for their values, the chunks' garbage must go first.
  const Status emptied = EmptyBuffers();
  if (!emptied.IsNoSpace()) KAISO_RETURN_IF_ERROR(emptied);
  KAISO_RETURN_IF_ERROR(TakeCensus());
  std::set<uint32_t>& victims = to_sweep_.emplace();
  for (const ChunkView& chunk : Survey().chunks) {
    if (chunk.live_bytes < chunk.bytes) victims.insert(chunk.number);
  }
  swept_at_ = Clock::now();
  swept_buffers_ = emptied.ok();
  garbage_after_sweep_ms_ = emptied.ok() ? census_.earliest_expiry_ms : the_.index.garbage_since_ms();
  return Status::OK();
}

Status Collector::GoOnSweeping() {
  FileList victims = SoundFiles(/*chunks=*/true);
  std::erase_if(victims, [&](const auto& chunk) { return !to_sweep_->contains(chunk->name.number); });
  const auto live_bytes = [&](const auto& chunk) { return census_.files.at(chunk->name.number).live_bytes; };
  std::ranges::sort(victims, {}, live_bytes);
  // Those with nothing to keep go by themselves, since they need no room.
  if (!victims.empty() && live_bytes(victims.front()) == 0) std::erase_if(victims, live_bytes);
  if (!victims.empty()) {
    KAISO_RETURN_IF_ERROR(Evacuate(victims, the_.pool.totals().collected_bytes));
    return IsPressed(the_.folder, the_.pool.ChunkBytes()) ? DeleteEmptied() : Status::OK();
  }
  KAISO_RETURN_IF_ERROR(DeleteEmptied());
  KAISO_RETURN_IF_ERROR(the_.index.EndSweep(garbage_after_sweep_ms_));
  to_sweep_.reset();
  sweep_took_ = Clock::now() - swept_at_.value_or(Clock::now());
  return Status::OK();
}

Status Collector::TakeCensus() {
  const Clock::time_point began = Clock::now();
  NoteChanges();
  ValueFiles::Map judged = the_.files.InUse();
  if (!judged.empty()) last_counted_ = judged.rbegin()->first;
  // Buffers are soon emptied anyway, and the open one still grows.
  std::erase_if(judged, [](const auto& entry) {
    return !entry.second->name.is_chunk && entry.second->whole_bytes != ValueFile::kUnknown;
  });
  Census taken;
  if (!the_.files.InUse().empty()) KAISO_RETURN_IF_ERROR(Census::Take(the_.tree, judged, stopped_, &taken));
  for (const auto& [number, file] : judged) {
    if (!file->name.is_chunk) file->whole_bytes = taken.files.at(number).end;
  }
  {
    std::scoped_lock lock(census_mutex_);
    census_ = std::move(taken);
    uncounted_bytes_ = 0;
  }
  counted_ = true;
  doubtful_bytes_ = 0;
  next_census_ = Clock::now() + (Clock::now() - began) * kTimePerCensusTime;
  Account();
  return Status::OK();
}

// Tells the node of the garbage, and each chunk how much of it is this instance's data.
void Collector::Account() {
  uint64_t garbage_bytes = 0;
  std::map<std::shared_ptr<StoredFile>, uint64_t> logical_bytes;
  for (const ChunkView& chunk : Survey().chunks) {
    garbage_bytes += SubtractOrZero(chunk.bytes, chunk.live_bytes);
    const std::shared_ptr<StoredFile> stored = the_.files.Find(chunk.number)->stored;
    stored->logical_bytes += logical_bytes[stored] = chunk.live_bytes;
  }
  for (const auto& [stored, bytes] : std::exchange(logical_bytes_, std::move(logical_bytes)))
    stored->logical_bytes -= bytes;
  the_.pool.totals().garbage_bytes += garbage_bytes - std::exchange(garbage_bytes_, garbage_bytes);
}

}  // namespace kaiso::storage
