#include <algorithm>
#include <format>

#include "engine/garbage.h"
#include "engine/lsm.h"
#include "engine/space_recovery.h"
#include "engine/steering.h"

namespace kaiso::storage {
namespace {

uint64_t IntProperty(rocksdb::DB& db, const std::string& name) {
  uint64_t value = 0;
  db.GetIntProperty(name, &value);
  return value;
}

const char* OptionName(Compression compression) {
  if (compression == Compression::kNone) return "kNoCompression";
  return compression == Compression::kLz4 ? "kLZ4Compression" : "kZSTD";
}

}  // namespace

uint64_t Lsm::MemtableBytes() const {
  if (IntProperty(*db_, rocksdb::DB::Properties::kNumEntriesActiveMemTable) == 0) return 0;
  return IntProperty(*db_, rocksdb::DB::Properties::kCurSizeActiveMemTable);
}

void Lsm::StartFlush() {
  rocksdb::FlushOptions options;
  options.wait = false;
  options.allow_write_stall = true;            // Or the call would wait.
  db_->Flush(options).PermitUncheckedError();  // RocksDB logs a failure, and reports it to writers.
}

void Lsm::ResumeIfOutOfSpace() {
  const Clock::time_point now = Clock::now();
  if (now < next_resume_ || !recovery_->out_of_space()) return;
  // Each failed attempt writes a table in vain, and leaves an empty memtable until one succeeds.
  full_since_ = full_since_.value_or(now);
  next_resume_ = now + std::min<Clock::duration>((now - *full_since_) / 8, std::chrono::seconds(30));
  if (!recovery_->Resume(*db_).ok()) return;
  full_since_.reset();
  next_resume_ = now;
  if (steering_ != nullptr) steering_->Resume();
  pool_.events().Add(Severity::kInfo, db_->GetName() + " takes writes again");
}

// Schemes name absolute levels, but RocksDB's list goes L0, then from the base level on, which moves.
void Lsm::FollowCompression() {
  if (role_ == Role::kIndex) return;  // Its tables are small, and every read needs them.
  std::scoped_lock lock(compression_mutex_);
  const std::array<Compression, kLevels> by_level = pool_.CompressionOf(keyspace_.id);
  if (compression_.empty() && by_level == decltype(by_level){}) return;
  std::string wanted = OptionName(by_level[0]);
  const uint64_t base = std::clamp<uint64_t>(IntProperty(*db_, rocksdb::DB::Properties::kBaseLevel), 1, kLastLevel);
  for (uint64_t level = base; level < kLevels; ++level) wanted.append(":").append(OptionName(by_level[level]));
  if (wanted != compression_ && db_->SetOptions({{"compression_per_level", wanted}}).ok()) compression_ = wanted;
}

void Lsm::ReviewCompactions() {
  if (steering_ != nullptr) steering_->Review();
}

void Lsm::WatchForPause() {
  if (steering_ != nullptr) steering_->WatchForPause();
}

void Lsm::Reclaim(std::chrono::milliseconds least_age) {
  using std::chrono::milliseconds;
  const auto due = std::chrono::system_clock::now() - least_age;
  const int64_t due_ms = std::chrono::duration_cast<milliseconds>(due.time_since_epoch()).count();

  const Status reclaimed = [&] {
    if (memtable_has_garbage_.exchange(false) || expiry_time_.AwaitsFlush()) KAISO_RETURN_IF_ERROR(Flush());
    rocksdb::TablePropertiesCollection tables;
    KAISO_RETURN_IF_ERROR(FromRocksDb(db_->GetPropertiesOfAllTables(&tables)));
    for (const auto& range : RangesWithGarbage(tables, std::min<int64_t>(due_ms, expiry_time_.ms()), due_ms)) {
      const rocksdb::Slice first(range.first);
      const rocksdb::Slice last(range.second);
      KAISO_RETURN_IF_ERROR(CompactRange(&first, &last));
    }
    return Status::OK();
  }();
  if (reclaimed.ok() || closing_) return;
  memtable_has_garbage_ = true;
  pool_.events().Add(Severity::kWarning,
                     std::format("{} could not reclaim space: {}", db_->GetName(), MessageOf(reclaimed)));
}

}  // namespace kaiso::storage
