#pragma once

#include <rocksdb/db.h>
#include <rocksdb/env.h>
#include <rocksdb/listener.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "base/units.h"

namespace kaiso::storage {

// Stops an instance that has run out of space, and resumes it. RocksDB's own recovery polls the free space of one path,
// which says nothing about tiers or quotas, and leaves stalled writers waiting meanwhile.
//
// DB::Resume waits forever if an earlier request for a flush is still queued, since that keeps its own out of the queue
// and is then dropped. Worse, a flush job that starts on a stopped database ends without taking its request, which no
// later job makes up for. So this parks such jobs, and empties the queue from within Resume.
// Threading: any thread.
class SpaceRecovery : public rocksdb::EventListener, public std::enable_shared_from_this<SpaceRecovery> {
 public:
  // As Env::Schedule takes it.
  struct Job {
    void (*run)(void*) = nullptr;
    void* argument = nullptr;
    void* tag = nullptr;
    void (*cancel)(void*) = nullptr;
  };

  // It must be among the database's listeners, and be given all of its flush jobs.
  void ScheduleFlush(const Job& job);
  void NoteNoSpace() { out_of_space_ = true; }
  bool out_of_space() const { return out_of_space_; }
  bool resuming() const { return resuming_; }
  // Busy means that it is too early.
  rocksdb::Status Resume(rocksdb::DB& db);
  // Lets the parked jobs run, for the sake of all who wait for them, and ends resuming for good.
  void Close();

  void OnBackgroundError(rocksdb::BackgroundErrorReason reason, rocksdb::Status* error) override;
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/, rocksdb::Status /*error*/,
                            bool* automatic) override {
    *automatic = false;
  }
  void OnFlushBegin(rocksdb::DB* /*db*/, const rocksdb::FlushJobInfo& /*flush*/) override { NoteRequestTaken(); }
  // Resume calls these just before and just after it queues its flush.
  void OnMemTableSealed(const rocksdb::MemTableInfo& /*memtable*/) override;
  void OnManualFlushScheduled(rocksdb::DB* /*db*/, const std::vector<rocksdb::ManualFlushInfo>& /*flushes*/) override;

 private:
  enum class Gate : uint8_t {
    kOpen,
    kParking,
    kDraining,  // Resume is waiting for the jobs, and while it does they take their requests.
    kClosing,   // Jobs run, for good.
  };

  rocksdb::Status Recover(rocksdb::DB& db);
  void RunOrPark(const Job& job);
  void NoteRequestTaken();
  // It needs mutex_.
  void SetGate(Gate gate);

  std::atomic<bool> out_of_space_ = false;
  std::atomic<bool> resuming_ = false;

  std::mutex resume_mutex_;  // Taken before mutex_, and held across I/O.
  std::mutex mutex_;
  std::condition_variable request_taken_;
  Gate gate_ = Gate::kOpen;
  Clock::time_point recorded_by_;  // RocksDB reports an error before it records it.
  std::vector<Job> parked_;
  std::set<std::thread::id> starting_;  // They run a job that may not have taken its request yet.
};

}  // namespace kaiso::storage
