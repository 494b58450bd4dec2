#include "tiered_database.h"

#include <algorithm>
#include <charconv>
#include <format>

#include "adopt.h"
#include "base/random.h"
#include "fs/placed_writer.h"
#include "tier/block_cache.h"

namespace kaiso::storage::library {
namespace {

constexpr uint64_t kBlockIndexBytes = 128 * kMiB;
constexpr size_t kMaxEventLogBytes = 16 * kMiB;
// A file system sees no keys, so the local rule takes so many written bytes for one write.
constexpr uint64_t kBytesPerWrite = kKiB;

bool IsBlob(std::string_view name) { return name.ends_with(".blob"); }

uint64_t NumberOfFile(std::string_view name) {
  uint64_t number = 0;
  std::from_chars(name.data(), name.data() + name.size(), number);
  return number;
}

}  // namespace

Status TieredDatabase::Open(const std::string& config_file, std::shared_ptr<TieredDatabase>* database) {
  Config config;
  KAISO_RETURN_IF_ERROR(ReadConfig(config_file, &config));
  return Open(System::Real(), config, database);
}

Status TieredDatabase::Open(System& system, const Config& config, std::shared_ptr<TieredDatabase>* database) {
  std::shared_ptr<TieredDatabase> opened(new TieredDatabase(system));
  KAISO_RETURN_IF_ERROR(opened->Start(config));
  if (config.tune_in_background) opened->StartThreads(config);
  *database = std::move(opened);
  return Status::OK();
}

Status TieredDatabase::Start(const Config& config) {
  KAISO_RETURN_IF_ERROR(Adopt(config.tiers, &claim_, &layout_));
  KAISO_RETURN_IF_ERROR(data_.Open(claim_, config.tiers));
  TierSet& tiers = *data_.tiers;
  tiers.tables().blocks().most_memory_bytes = kBlockIndexBytes;
  profiles_.emplace(tiers);
  mover_.emplace(tiers);
  for (Device* device : tiers.devices()) {
    KAISO_RETURN_IF_ERROR(tiers.tables().LoadCache(*device));
    KAISO_RETURN_IF_ERROR(profiles_->Load(*device));
  }
  follower_.emplace(claim_.system(), path());
  KAISO_RETURN_IF_ERROR(FollowManifest());
  tiers.tables().DropUnclaimed();
  Survey();
  KAISO_RETURN_IF_ERROR(tuner_.emplace(tiers, static_cast<Engines&>(*this), *profiles_).Load());
  started_ = true;
  return Status::OK();
}

void TieredDatabase::StartThreads(const Config& config) {
  using namespace std::chrono_literals;
  if (!config.skip_profiling) {
    profiling_.emplace(24h, [this](const std::stop_token& stop) { profiles_->MeasureMissing(stop); }).Wake();
  }
  data_.tiers->tables().blocks().StartWriter();
  moving_.emplace(500ms, [this, failing = false](const std::stop_token& stop) mutable {
    Warn("cannot move a file", Move(Mover::Patience::kLeaveYoungTables, stop), &failing);
  });
  tuning_.emplace(1s, [this, failing = false](const std::stop_token&) mutable {
    Warn("cannot plan", Tune(Tuner::Haste::kWaitUntilSteady), &failing);
    WriteEvents();
  });
}

TieredDatabase::~TieredDatabase() {
  tuning_.reset();
  moving_.reset();
  profiling_.reset();
  if (!started_) return;
  WriteEvents();
  data_.tiers->tables().blocks().Flush();
  RequireEveryFile();
}

void TieredDatabase::RequireEveryFile() {
  std::scoped_lock lock(layout_mutex_);
  std::set<std::string> names = files().CertainNames();
  // After a failure, the next open only checks fewer files.
  if (files().SyncDirectories().ok()) Require(std::move(names)).PermitUncheckedError();
}

Status TieredDatabase::Create(const std::string& name, int level, std::unique_ptr<rocksdb::FSWritableFile>* writer) {
  if (files().Find(name) != nullptr) KAISO_RETURN_IF_ERROR(Remove(name));
  // LevelDB uses an orphan's number again. A power cut must not bring the orphan back, on another tier.
  if (NumberOfFile(name) <= highest_removed_) KAISO_RETURN_IF_ERROR(files().SyncDirectories());
  // A blob file outlives the table that it was written with.
  const TablePurpose purpose{IsBlob(name) ? kLastLevel : std::clamp(level, 0, kLastLevel), usual_table_bytes_};
  return NewPlacedWriter(files(), name, purpose, writer);
}

Status TieredDatabase::Remove(const std::string& name) {
  std::scoped_lock lock(layout_mutex_);
  if (layout_.files.contains(name)) {
    std::set<std::string> others = Logs();
    others.erase(name);
    KAISO_RETURN_IF_ERROR(Require(std::move(others)));
  }
  highest_removed_ = std::max(highest_removed_.load(), NumberOfFile(name));
  return files().Remove(name);
}

void TieredDatabase::SetWriting(const std::string& table, bool writing) {
  std::scoped_lock lock(writing_mutex_);
  if (writing) {
    writing_.insert(table);
  } else {
    writing_.erase(writing_.find(table));
  }
}

Status TieredDatabase::CheckReadable(const std::string& name) const {
  std::scoped_lock lock(writing_mutex_);
  if (!writing_.contains(name)) return Status::OK();
  return Status::NotSupported(name + " is still being written, and on Kaiso's tiers it can be read only after that");
}

Status TieredDatabase::ReplaceCurrent(const std::string& draft) {
  // A log of a destroyed database must not come back after a power cut, into the new one.
  KAISO_RETURN_IF_ERROR(files().SyncDirectories());
  System& system = claim_.system();
  KAISO_RETURN_IF_ERROR(FromErrno(system.Rename(draft, JoinPath(path(), kHiddenCurrentName)), "rename", draft));
  // LevelDB does not sync this, and goes on to remove the recovered logs, which may be on another file system.
  return SyncDirectory(system, path());
}

Status TieredDatabase::RemoveCurrent() {
  std::scoped_lock lock(layout_mutex_);
  layout_.era = RandomId();
  follower_->Rewind();
  KAISO_RETURN_IF_ERROR(WriteLayout(claim_.system(), path(), layout_));
  return RemoveFile(claim_.system(), JoinPath(path(), kHiddenCurrentName));
}

std::set<std::string> TieredDatabase::Logs() const {
  std::set<std::string> logs = files().CertainNames();
  std::erase_if(logs, [](const std::string& name) { return UseOf(name) != Use::kLog; });
  return logs;
}

// It needs layout_mutex_. A write that fails may be on disk all the same, so then both lists count.
Status TieredDatabase::Require(std::set<std::string> names) {
  if (names == layout_.files) return Status::OK();
  Layout next = layout_;
  next.files = names;
  layout_.files.merge(names);
  KAISO_RETURN_IF_ERROR(WriteLayout(claim_.system(), path(), next));
  layout_ = std::move(next);
  return Status::OK();
}

Status TieredDatabase::FollowManifest() {
  std::scoped_lock lock(layout_mutex_);
  return follower_->Follow([&](uint64_t number, std::optional<int> level) {
    for (const std::string_view suffix : {"sst", "ldb", "blob"}) {
      const std::string name = std::format("{:06}.{}", number, suffix);
      const std::shared_ptr<StoredFile> table = files().Find(name);
      if (table == nullptr) continue;
      table->level = level.value_or(kLastLevel);
      if (table->cacheable) continue;
      data_.tiers->tables().Identify(table, std::format("{}-{}-{}", layout_.era, number, table->size.load()));
    }
  });
}

// Works out from the files what the agent's engine would tell.
void TieredDatabase::Survey() {
  int base = kLevels;
  int deepest = 1;
  uint64_t tables = 0;
  uint64_t table_bytes = 0;
  for (const auto& [name, file] : files().Files()) {
    if (file->kind == FileKind::kLog) engine_.memtable_bytes = std::max(engine_.memtable_bytes, file->size.load());
    if (!file->cacheable || IsBlob(name)) continue;
    ++tables;
    table_bytes += file->size;
    if (const int level = file->level; level > 0) {
      base = std::min(base, level);
      deepest = std::max(deepest, level);
    }
  }
  levels_ = {std::min(base, deepest), deepest};
  if (tables > 0) usual_table_bytes_ = table_bytes / tables;

  KeyspaceActivity& activity = files().keyspace();
  uint64_t reads = 0;
  for (const KeyspaceActivity::Level& level : activity.levels) reads += level.reads;
  activity.reads = reads;
  activity.writes = (data_.tiers->activity().log_bytes + activity.levels[0].written_bytes) / 2 / kBytesPerWrite;
}

Status TieredDatabase::Tune(Tuner::Haste haste) {
  Status status = FollowManifest();
  Survey();
  if (Status ticked = tuner_->Tick(haste); status.ok()) status = ticked;
  std::scoped_lock lock(layout_mutex_);
  std::set<std::string> logs = Logs();
  if (std::ranges::includes(layout_.files, logs)) return status;
  const Status required = Require(std::move(logs));
  return status.ok() ? required : status;
}

Status TieredDatabase::Move(Mover::Patience patience, const std::stop_token& stop) {
  return mover_->Run(patience, stop, [] { return Status::OK(); });
}

Status TieredDatabase::Settle() {
  KAISO_RETURN_IF_ERROR(Tune(Tuner::Haste::kNow));
  WriteEvents();
  Status moved = Move(Mover::Patience::kMoveAll, {});
  data_.tiers->tables().blocks().Flush();
  return moved;
}

// Of a run of failures, only the first is told.
void TieredDatabase::Warn(const std::string& failure, const Status& status, bool* failing) {
  if (!std::exchange(*failing, !status.ok()) && *failing) {
    data_.tiers->events().Add(Severity::kWarning, failure + ": " + MessageOf(status));
  }
}

void TieredDatabase::WriteEvents() {
  Events& events = data_.tiers->events();
  if (std::string reason = data_.tiers->scheme()->reason; reason != logged_reason_) {
    events.Add(Severity::kInfo, logged_reason_ = std::move(reason));
  }
  for (const Event& event : events.Drain()) {
    if (event_log_ == nullptr || event_log_->GetLogFileSize() > kMaxEventLogBytes) {
      event_log_.reset();
      if (!rocksdb::Env::Default()->NewLogger(JoinPath(claim_.own_folder(), kEventLogName), &event_log_).ok()) return;
      event_log_->SetInfoLogLevel(rocksdb::INFO_LEVEL);
    }
    rocksdb::Log(event.severity == Severity::kInfo ? rocksdb::INFO_LEVEL : rocksdb::WARN_LEVEL, event_log_, "%s",
                 event.message.c_str());
    event_log_->Flush();
  }
}

}  // namespace kaiso::storage::library
