#include "engine/space_recovery.h"

#include <chrono>
#include <optional>
#include <utility>

namespace kaiso::storage {
namespace {

thread_local rocksdb::DB* resumed_by_this_thread = nullptr;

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
void SpaceRecovery::OnBackgroundError(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status* error) {
  if (!error->IsNoSpace()) return;
  // Resume clears only this severity. A compaction's is lower, and that of a log that could not be created higher.
  *error = rocksdb::Status(*error, rocksdb::Status::Severity::kHardError);
  NoteRequestTaken();
  std::unique_lock lock(mutex_);
  ++errors_;
  if (gate_ == Gate::kOpen) SetGate(Gate::kParking);
  // A job that found nothing to flush may be waiting for this thread's log.
  request_taken_.wait_for(lock, std::chrono::seconds(1), [this] { return starting_.empty(); });
  out_of_space_ = true;
}

void SpaceRecovery::SetGate(Gate gate) {
  if (gate_ != Gate::kClosing) gate_ = gate;
  if (gate_ == Gate::kParking) return;
  for (const Job& job : std::exchange(parked_, {})) ScheduleFlush(job);
}

// The parked jobs must not start before RocksDB is recovering. Its only sign of that is to tell a second caller Busy.
rocksdb::Status SpaceRecovery::Resume(rocksdb::DB& db) {
  std::unique_lock lock(mutex_);
  const uint64_t errors = errors_;
  out_of_space_ = false;
  resuming_ = true;
  SetGate(Gate::kParking);
  lock.unlock();

  std::optional<rocksdb::Status> result;
  const auto call = [&] {
    resumed_by_this_thread = &db;
    const rocksdb::Status resumed = db.Resume();
    resumed_by_this_thread = nullptr;
    std::scoped_lock returned(mutex_);
    if (!result) SetGate(Gate::kDraining);
    if (!result || !resumed.IsBusy()) result = resumed;
  };
  std::jthread second(call);
  call();
  second.join();

  lock.lock();
  resuming_ = false;
  rocksdb::Status resumed = result.value_or(rocksdb::Status::Busy());
  if (resumed.IsNoSpace() || resumed.IsBusy()) out_of_space_ = true;
  SetGate(resumed.ok() && errors_ == errors ? Gate::kOpen : Gate::kParking);
  return resumed;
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
  std::scoped_lock lock(mutex_);
  SetGate(Gate::kClosing);
}

}  // namespace kaiso::storage
