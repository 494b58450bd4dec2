#include "engine/lsm.h"

#include <rocksdb/listener.h>
#include <rocksdb/perf_context.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "engine/cuts.h"
#include "engine/encoding.h"
#include "engine/garbage.h"
#include "engine/space_recovery.h"
#include "engine/steering.h"

namespace kaiso::storage {
namespace {

class FlushListener : public rocksdb::EventListener {
 public:
  explicit FlushListener(ExpiryTime& time) : time_(time) {}

  void OnFlushCompleted(rocksdb::DB*, const rocksdb::FlushJobInfo& flush) override {
    time_.OnDurable(flush.largest_seqno);
  }

 private:
  ExpiryTime& time_;
};

class InstanceEnv : public rocksdb::EnvWrapper {
 public:
  InstanceEnv(std::shared_ptr<rocksdb::Env> env, const std::atomic<bool>& closing, SpaceRecovery& recovery)
      : EnvWrapper(env.get()), env_(std::move(env)), closing_(closing), recovery_(recovery) {
    file_system_ = env_->GetFileSystem();
  }

  void Schedule(void (*run)(void*), void* argument, Priority pool, void* tag, void (*cancel)(void*)) override {
    if (pool == HIGH) return recovery_.ScheduleFlush({run, argument, tag, cancel});
    env_->Schedule(run, argument, pool, tag, cancel);
  }

  // RocksDB sleeps for a second after a failed flush or compaction, and closing or resuming would wait for that.
  void SleepForMicroseconds(int micros) override {
    constexpr int kSliceMicros = 5000;
    for (; micros > 0 && !closing_ && !recovery_.resuming(); micros -= kSliceMicros) {
      std::this_thread::sleep_for(std::chrono::microseconds(std::min(micros, kSliceMicros)));
    }
  }

 private:
  const std::shared_ptr<rocksdb::Env> env_;
  const std::atomic<bool>& closing_;
  SpaceRecovery& recovery_;
};

// Replay writes a table each time that it fills a memtable. With no room for one, a larger memtable takes it all.
Status OpenEvenIfFull(rocksdb::Options options, const std::string& path, std::unique_ptr<rocksdb::DB>* db) {
  Status opened = FromRocksDb(rocksdb::DB::Open(options, path, db));
  if (!opened.IsNoSpace()) return opened;
  const std::string usual_bytes = std::to_string(options.write_buffer_size);
  options.write_buffer_size = 4 * options.write_buffer_size + 256 * kMiB;
  KAISO_RETURN_IF_ERROR(FromRocksDb(rocksdb::DB::Open(options, path, db)));
  return FromRocksDb((*db)->SetOptions({{"write_buffer_size", usual_bytes}}));
}

rocksdb::Status AddTo(rocksdb::WriteBatch& batch, const Write& write, std::string& key) {
  EncodeKey(write.key, &key);
  if (write.kind == Write::Kind::kDelete) return batch.Delete(key);
  if (write.kind == Write::Kind::kDeleteRange) {
    std::string end;
    EncodeRangeEnd({write.key.space, write.value.bytes}, &end);
    // RocksDB would log a backward range, fail to apply it, and refuse all later writes.
    return key < end ? batch.DeleteRange(key, end) : rocksdb::Status::OK();
  }
  const StoredHeader header = EncodeHeader(write.value.header);
  const rocksdb::Slice key_part(key);
  const std::array<rocksdb::Slice, 2> value_parts{rocksdb::Slice(header.data(), header.size()), write.value.bytes};
  return batch.Put(rocksdb::SliceParts(&key_part, 1), rocksdb::SliceParts(value_parts.data(), value_parts.size()));
}

}  // namespace

Lsm::Lsm(LsmPool& pool, KeyspaceActivity& keyspace, std::shared_ptr<rocksdb::Env> env, Role role)
    : pool_(pool),
      keyspace_(keyspace),
      role_(role),
      recovery_(std::make_shared<SpaceRecovery>()),
      env_(std::make_shared<InstanceEnv>(std::move(env), closing_, *recovery_)),
      expiry_filter_(NewExpiryFilter(expiry_time_.ms())) {}

Status Lsm::Open(LsmPool& pool, KeyspaceActivity& keyspace, rocksdb::Options options, std::shared_ptr<rocksdb::Env> env,
                 const std::string& path, std::unique_ptr<Lsm>* lsm, std::shared_ptr<Steering> steering, Role role) {
  std::unique_ptr<Lsm> opened(new Lsm(pool, keyspace, std::move(env), role));
  options.env = opened->env_.get();
  options.compaction_filter = opened->expiry_filter_.get();
  options.listeners.push_back(opened->recovery_);
  options.listeners.push_back(std::make_shared<FlushListener>(opened->expiry_time_));
  if (steering != nullptr) {
    options.listeners.push_back(steering);
    options.sst_partitioner_factory = NewCutter(options.sst_partitioner_factory);
  }
  KAISO_RETURN_IF_ERROR(OpenEvenIfFull(options, path, &opened->db_));
  opened->steering_ = std::move(steering);
  if (opened->steering_ != nullptr) opened->steering_->Start(*opened->db_);
  opened->expiry_time_.OnDurable(opened->db_->GetLatestSequenceNumber());
  opened->FollowCompression();
  // The pool's upkeep compacts, and a trial's tables must stay as they came.
  if (!options.disable_auto_compactions) pool.members().Join(*opened);
  *lsm = std::move(opened);
  return Status::OK();
}

Lsm::~Lsm() {
  closing_ = true;
  recovery_->Close();
  pool_.members().Leave(*this);
  if (steering_ != nullptr) steering_->Stop();
}

Status Lsm::Apply(std::span<const Write> writes, int64_t time_ms) {
  const WriterMeter::Sample timed(keyspace_.callers);
  KAISO_RETURN_IF_ERROR(Store(writes, time_ms));
  const uint64_t keys = CountData(writes);
  keyspace_.writes.fetch_add(keys, std::memory_order_relaxed);
  if (steering_ != nullptr) steering_->CountWrites(keys);
  return Status::OK();
}

Status Lsm::Refusal() const { return steering_ == nullptr ? Status::OK() : steering_->Refusal(); }

Status Lsm::Store(std::span<const Write> writes, int64_t time_ms) {
  Request request{writes};
  bool garbage = false;
  for (const Write& write : writes) {
    constexpr size_t kFramingBytes = 16 + sizeof(StoredHeader);
    request.bytes += write.key.bytes.size() + write.value.bytes.size() + kFramingBytes;
    garbage |= write.kind != Write::Kind::kPut || write.value.header.expires_at_ms != 0;
  }
  if (steering_ != nullptr) steering_->overflow().Pace(writes.size(), request.bytes);
  if (const auto waited = pool_.WaitForMemory().count(); waited > 0) keyspace_.memory_stall_nanos += waited;

  const bool logged = !pool_.config().unlogged;
  const auto serve = [&](std::span<Request* const> requests) {
    const Status committed = Commit(requests);
    for (Request* served : requests) served->status = committed;
  };
  // RocksDB's own groups wake each caller twice. An index has one at a time, as has a host that keeps the log.
  if (logged && role_ == Role::kEngine && request.bytes <= kMostCombinedBytes) {
    writers_.Run(request, serve);
  } else {
    serve(std::array{&request});
  }
  if (!request.status) return Status::IOError("the write was abandoned");
  KAISO_RETURN_IF_ERROR(*request.status);

  if (garbage) memtable_has_garbage_ = true;
  expiry_time_.OnApplied(logged ? 0 : db_->GetLatestSequenceNumber(), time_ms);
  return Status::OK();
}

Status Lsm::Commit(std::span<Request* const> requests) {
  size_t bytes = 16;  // The batch's header and its end mark.
  for (const Request* request : requests) bytes += request->bytes;
  rocksdb::WriteBatch batch(bytes);
  std::string key;
  for (const Request* request : requests) {
    for (const Write& write : request->writes) KAISO_RETURN_IF_ERROR(FromRocksDb(AddTo(batch, write, key)));
  }
  // No whole record of the log ends in zeros, so a damaged one cannot pass for a torn one. See MeasureLog.
  KAISO_RETURN_IF_ERROR(FromRocksDb(batch.PutLogData("\xff")));

  rocksdb::WriteOptions options;
  options.disableWAL = pool_.config().unlogged;
  options.sync = !options.disableWAL;
  rocksdb::SetPerfLevel(rocksdb::PerfLevel::kEnableWait);
  Status written = FromRocksDb(db_->Write(options, &batch));
  if (const uint64_t waited = std::exchange(rocksdb::get_perf_context()->write_delay_time, 0); waited > 0) {
    keyspace_.compaction_stall_nanos += waited;
  }
  // A Resume may have missed an error that RocksDB was slow to record.
  if (written.IsNoSpace()) recovery_->NoteNoSpace();
  return written;
}

Status Lsm::Flush() {
  rocksdb::FlushOptions options;
  options.allow_write_stall = true;
  options.listener_wait = true;
  return FromRocksDb(db_->Flush(options));
}

Status Lsm::Compact() {
  if (expiry_time_.AwaitsFlush()) KAISO_RETURN_IF_ERROR(Flush());
  return CompactRange(nullptr, nullptr);
}

Status Lsm::Compact(const Range& range) {
  const StoredRange stored(range);
  const rocksdb::Slice first(stored.start);
  const rocksdb::Slice last(stored.end);
  return stored.start < stored.end ? CompactRange(&first, &last) : Status::OK();
}

Status Lsm::CompactRange(const rocksdb::Slice* first, const rocksdb::Slice* last) {
  rocksdb::CompactRangeOptions options;
  options.canceled = &closing_;
  return FromRocksDb(db_->CompactRange(options, first, last));
}

Status Lsm::WaitForCompactions(Deferred deferred) {
  rocksdb::WaitForCompactOptions options;
  options.wait_for_purge = true;
  // Each side's work can give the other more, so it ends with a pass in which the steering did nothing.
  for (bool again = steering_ != nullptr; again;) {
    const uint64_t steps = steering_->steps();
    KAISO_RETURN_IF_ERROR(FromRocksDb(db_->WaitForCompact(options)));
    steering_->Await(/*resting=*/deferred == Deferred::kWorkOff);
    again = steering_->steps() != steps;
  }
  return FromRocksDb(db_->WaitForCompact(options));
}

}  // namespace kaiso::storage
