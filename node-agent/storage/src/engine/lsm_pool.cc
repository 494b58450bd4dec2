#include "engine/lsm_pool.h"

#include <malloc.h>
#include <rocksdb/cache.h>
#include <rocksdb/env.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/sst_partitioner.h>
#include <rocksdb/table.h>
#include <rocksdb/write_buffer_manager.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <thread>

#include "engine/garbage.h"
#include "engine/lsm.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// Passes RocksDB's errors to the host's log, in place of a LOG file for each instance.
class EventLogger : public rocksdb::Logger {
 public:
  explicit EventLogger(Events& events) : Logger(rocksdb::ERROR_LEVEL), events_(events) {}

  void Logv(const char* /*format*/, va_list /*arguments*/) override {}

  void Logv(const rocksdb::InfoLogLevel level, const char* format, va_list arguments) override {
    if (level != rocksdb::ERROR_LEVEL && level != rocksdb::FATAL_LEVEL) return;
    std::array<char, 1024> line{};
    std::vsnprintf(line.data(), line.size(), format, arguments);
    events_.Add(Severity::kError, line.data());
  }

 private:
  Events& events_;
};

// A host with a log of its own runs hundreds of instances, most of them nearly idle.
void FitManyInstances(const EngineConfig& config, rocksdb::Options& options) {
  // Even a memtable with one key holds a filter and a block of its arena.
  const uint64_t share = std::max(kPageBytes, RoundDown(config.memtable_budget_bytes / 4096, kPageBytes));
  options.arena_block_size = std::min({share, config.memtable_bytes / 8, kMiB});
  options.memtable_prefix_bloom_size_ratio =
      std::min(options.memtable_prefix_bloom_size_ratio,
               static_cast<double>(share) / static_cast<double>(config.memtable_bytes));
  options.table_cache_numshardbits = 2;
  options.max_file_opening_threads = 2;
  options.write_identity_file = false;  // The MANIFEST has the ID too.
  // The host replays what was not flushed, and this flush would wait for compactions.
  options.avoid_flush_during_shutdown = true;
  // A table with both data and state would span all keys after its data, and keep ingested ones out of its level.
  options.sst_partitioner_factory = rocksdb::NewSstPartitionerFixedPrefixFactory(1);
}

rocksdb::Options SharedOptions(const EngineConfig& config, Events& events) {
  rocksdb::BlockBasedTableOptions tables;
  tables.block_cache = rocksdb::HyperClockCacheOptions(config.block_cache_bytes).MakeSharedCache();
  tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  if (config.charge_indexes) {
    tables.cache_usage_options.options_overrides[rocksdb::CacheEntryRole::kBlockBasedTableReader].charged =
        rocksdb::CacheEntryRoleOptions::Decision::kEnabled;
  }

  rocksdb::Options options;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
  options.table_properties_collector_factories = {NewGarbageRecorder()};
  options.compression = rocksdb::kNoCompression;
  options.num_levels = kLevels;
  options.target_file_size_base = config.table_file_bytes;
  options.max_bytes_for_level_base = config.base_level_bytes;

  options.write_buffer_size = config.memtable_bytes;
  options.write_buffer_manager = std::make_shared<rocksdb::WriteBufferManager>(config.memtable_budget_bytes);
  options.memtable_whole_key_filtering = true;
  options.memtable_prefix_bloom_size_ratio = 0.01;

  // The threads belong to the process, so this bounds all instances together.
  options.max_background_jobs = static_cast<int>(config.background_threads);
  const int flushers = std::max(1, options.max_background_jobs / 4);
  options.env->SetBackgroundThreads(flushers, rocksdb::Env::HIGH);
  options.env->SetBackgroundThreads(std::max(1, options.max_background_jobs - flushers), rocksdb::Env::LOW);

  // Damage inside a log must fail the open. The default mode would drop the writes after it.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.track_and_verify_wals_in_manifest = true;
  options.avoid_flush_during_recovery = true;  // A full node must still open.
  options.max_manifest_file_size = kMiB;

  options.info_log = std::make_shared<EventLogger>(events);
  options.stats_dump_period_sec = 0;
  options.stats_persist_period_sec = 0;
  if (config.unlogged) FitManyInstances(config, options);
  return options;
}

// The allocator keeps freed memtables and blocks in the arenas of the threads that made them, and
// with many instances that comes to as much as the budgets again.
class HeapTrimmer {
 public:
  void TrimIfDue(uint64_t calls) {
    if (Clock::now() < next_) return;
    next_ = Clock::now() + 10s;
    // Flushes trail the last write, so there is one more round after it.
    const bool used = std::exchange(calls_, calls) != calls;
    if (std::exchange(was_used_, used) || used) malloc_trim(0);
  }

 private:
  Clock::time_point next_;
  uint64_t calls_ = 0;
  bool was_used_ = false;
};

}  // namespace

LsmPool::LsmPool(const EngineConfig& config, Events& events)
    : config_(config),
      events_(events),
      options_(SharedOptions(config, events)),
      reviewer_(500ms, [this](const std::stop_token&) { members_.ForEach(&Lsm::ReviewCompactions); }),
      memory_keeper_(100ms, [this](const std::stop_token&) { FlushLargestIfOverBudget(); }),
      repairer_(500ms,
                [this, trimmer = HeapTrimmer()](const std::stop_token&) mutable {
                  uint64_t calls = 0;
                  members_.ForEach([&](Lsm& lsm) {
                    calls += lsm.keyspace().reads + lsm.keyspace().writes;
                    lsm.ResumeIfOutOfSpace();
                    lsm.FollowCompression();
                  });
                  if (config_.unlogged) trimmer.TrimIfDue(calls);
                }),
      reclaimer_(std::min<Clock::duration>(Clock::duration(config.reclaim_within) / 4, 15min),
                 [this](const std::stop_token&) { Reclaim(); }) {
  // glibc would raise this as large buffers are freed, and then keep them in each thread's arena.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc takes its lock, and only stores the number.
  if (config.unlogged) mallopt(M_MMAP_THRESHOLD, static_cast<int>(128 * kKiB));
}

void LsmPool::FollowCompression(std::shared_ptr<const Scheme> scheme) {
  {
    std::scoped_lock lock(mutex_);
    scheme_ = std::move(scheme);
  }
  members_.ForEach([](Lsm& lsm) { lsm.FollowCompression(); });
}

std::array<Compression, kLevels> LsmPool::CompressionOf(KeyspaceId keyspace) const {
  std::scoped_lock lock(mutex_);
  return scheme_->CompressionOf(keyspace);
}

void LsmPool::ReclaimNow() {
  reclaim_all_ = true;
  reclaimer_.Wake();
}

// Runs at least every quarter of the limit and takes what is half the limit old, which leaves a quarter for the work.
void LsmPool::Reclaim() {
  const auto age = reclaim_all_.exchange(false) ? 0ms : std::chrono::milliseconds(config_.reclaim_within) / 2;
  members_.ForEach([&](Lsm& lsm) { lsm.Reclaim(age); });
}

// At seven eighths of the budget RocksDB flushes whichever instance is being written, however
// small its memtable. Acting earlier keeps idle instances from holding the memory.
void LsmPool::FlushLargestIfOverBudget() {
  const auto over = [&] {
    return options_.write_buffer_manager->mutable_memtable_memory_usage() >=
           ShareOf(config_.memtable_budget_bytes, 0.7);
  };
  if (!over()) return;
  std::vector<std::pair<uint64_t, const Lsm*>> sizes;
  members_.ForEach([&](Lsm& lsm) { sizes.emplace_back(lsm.MemtableBytes(), &lsm); });
  std::ranges::sort(sizes, std::greater());
  for (const auto& [bytes, largest] : sizes) {
    if (bytes == 0 || !over()) return;
    members_.ForEach([&](Lsm& lsm) {  // It may have closed meanwhile.
      if (&lsm == largest) lsm.StartFlush();
    });
  }
}

// RocksDB's own stall would keep the waiting instances from being flushed. The wait ends, since
// the memory may belong to instances that cannot flush, and the writer must hear of its own errors.
std::chrono::nanoseconds LsmPool::WaitForMemory() {
  const auto over = [&] { return options_.write_buffer_manager->memory_usage() >= config_.memtable_budget_bytes; };
  if (!config_.unlogged || !over()) return 0ns;
  memory_keeper_.Wake();
  const Clock::time_point began = Clock::now();
  while (over() && Clock::now() < began + 1s) std::this_thread::sleep_for(5ms);
  return Clock::now() - began;
}

}  // namespace kaiso::storage
