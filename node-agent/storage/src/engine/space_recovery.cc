#include "engine/space_recovery.h"

#include <rocksdb/write_batch.h>

#include <chrono>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// A job that found nothing to flush may be waiting for the log of the thread that waits for it.
constexpr Clock::duration kMostWaitForJobs = 1s;
constexpr Clock::duration kTimeToRecord = 100ms;
// For so long, an instance that still runs after an error keeps its flushes parked. A stall is better than a hang.
constexpr Clock::duration kMostTimeToRecord = 10s;

thread_local rocksdb::DB* resumed_by_this_thread = nullptr;

bool IsStopped(rocksdb::DB& db) {
  rocksdb::WaitForCompactOptions options;
  options.timeout = 1us;
  const rocksdb::Status status = db.WaitForCompact(options);
  return !status.ok() && !status.IsTimedOut();
}

// One that has not yet woken to the error would wait for the recovery, and the recovery for it.
bool HasStalledWriter(rocksdb::DB& stopped_db) {
  rocksdb::WriteOptions options;
  options.no_slowdown = true;
  rocksdb::WriteBatch nothing;
  return stopped_db.Write(options, &nothing).IsIncomplete();
}

// A flush cannot switch away from a log whose write has failed. That error is reported too, and decides the severity.
bool IsEchoOfLogError(rocksdb::BackgroundErrorReason reason, const rocksdb::Status& error) {
  return reason == rocksdb::BackgroundErrorReason::kMemTable && error.getState() != nullptr &&
         std::string_view(error.getState()).starts_with("Seen error");
}

void AwaitJobs(rocksdb::DB& db) {
  if (db.PauseBackgroundWork().ok()) db.ContinueBackgroundWork().PermitUncheckedError();
}

}  // namespace

void SpaceRecovery::ScheduleFlush(const Job& job) {
  struct Queued {
    std::shared_ptr<SpaceRecovery> recovery;  // The database may close as soon as the job has run.
    Job job;
  };
  const auto run = [](void* argument) {
    const std::unique_ptr<Queued> queued(static_cast<Queued*>(argument));
    queued->recovery->RunOrPark(queued->job);
  };
  const auto cancel = [](void* argument) {
    const std::unique_ptr<Queued> queued(static_cast<Queued*>(argument));
    if (queued->job.cancel != nullptr) queued->job.cancel(queued->job.argument);
  };
  rocksdb::Env::Default()->Schedule(run, new Queued{shared_from_this(), job}, rocksdb::Env::HIGH, job.tag, cancel);
}

void SpaceRecovery::RunOrPark(const Job& job) {
  std::unique_lock lock(mutex_);
  if (gate_ == Gate::kParking) return parked_.push_back(job);
  starting_.insert(std::this_thread::get_id());
  lock.unlock();
  job.run(job.argument);
  NoteRequestTaken();
}

void SpaceRecovery::NoteRequestTaken() {
  std::scoped_lock lock(mutex_);
  starting_.erase(std::this_thread::get_id());
  request_taken_.notify_all();
}

// RocksDB stops only once this has returned.
void SpaceRecovery::OnBackgroundError(rocksdb::BackgroundErrorReason reason, rocksdb::Status* error) {
  if (!error->IsNoSpace() && !IsEchoOfLogError(reason, *error)) return;
  // Resume clears only this severity. A compaction's is lower, and that of a log that could not be created higher.
  *error = rocksdb::Status(*error, rocksdb::Status::Severity::kHardError);
  if (!error->IsNoSpace()) return;
  NoteRequestTaken();
  std::unique_lock lock(mutex_);
  recorded_by_ = Clock::now() + kMostWaitForJobs + kTimeToRecord;
  if (gate_ == Gate::kOpen) SetGate(Gate::kParking);
  request_taken_.wait_for(lock, kMostWaitForJobs, [this] { return starting_.empty(); });
  recorded_by_ = Clock::now() + kTimeToRecord;
  out_of_space_ = true;
}

void SpaceRecovery::SetGate(Gate gate) {
  gate_ = gate;
  if (gate_ == Gate::kParking) return;
  for (const Job& job : std::exchange(parked_, {})) ScheduleFlush(job);
}

rocksdb::Status SpaceRecovery::Resume(rocksdb::DB& db) {
  std::scoped_lock turn(resume_mutex_);
  std::unique_lock lock(mutex_);
  const Clock::time_point recorded_by = recorded_by_;
  if (gate_ == Gate::kClosing) return rocksdb::Status::ShutdownInProgress();
  if (Clock::now() < recorded_by) return rocksdb::Status::Busy();
  const bool may_yet_stop = gate_ == Gate::kParking && Clock::now() < recorded_by + kMostTimeToRecord;
  out_of_space_ = false;
  lock.unlock();
  rocksdb::Status resumed;
  if (IsStopped(db)) {
    resumed = HasStalledWriter(db) ? rocksdb::Status::Busy() : Recover(db);
  } else if (may_yet_stop) {
    resumed = rocksdb::Status::Busy();
  }
  lock.lock();
  if (resumed.IsNoSpace() || resumed.IsBusy()) out_of_space_ = true;
  SetGate(resumed.ok() && recorded_by_ == recorded_by ? Gate::kOpen : Gate::kParking);
  return resumed;
}

// The parked jobs must not start before RocksDB is recovering. Its only sign of that is to tell a second caller Busy.
rocksdb::Status SpaceRecovery::Recover(rocksdb::DB& db) {
  std::optional<rocksdb::Status> result;
  const auto call = [&] {
    resumed_by_this_thread = &db;
    const rocksdb::Status resumed = db.Resume();
    resumed_by_this_thread = nullptr;
    std::scoped_lock lock(mutex_);
    if (!result) SetGate(Gate::kDraining);
    if (!result || !resumed.IsBusy()) result = resumed;
  };
  {
    std::scoped_lock lock(mutex_);
    SetGate(Gate::kParking);
  }
  std::jthread second;
  try {
    second = std::jthread(call);
  } catch (const std::system_error& error) {
    return rocksdb::Status::Busy(error.what());
  }
  resuming_ = true;
  call();
  second.join();
  resuming_ = false;
  return result.value_or(rocksdb::Status::Busy());
}

void SpaceRecovery::OnMemTableSealed(const rocksdb::MemTableInfo& /*memtable*/) {
  if (resumed_by_this_thread != nullptr) AwaitJobs(*resumed_by_this_thread);
}

// An attempt that has already failed would return before its own job had started.
void SpaceRecovery::OnManualFlushScheduled(rocksdb::DB* db, const std::vector<rocksdb::ManualFlushInfo>& /*flushes*/) {
  if (resumed_by_this_thread == nullptr) return;
  AwaitJobs(*db);
  std::scoped_lock lock(mutex_);
  SetGate(Gate::kParking);
}

void SpaceRecovery::Close() {
  std::scoped_lock turn(resume_mutex_);
  std::scoped_lock lock(mutex_);
  SetGate(Gate::kClosing);
}

}  // namespace kaiso::storage
