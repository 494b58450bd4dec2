#include "engine/lsm_options.h"

#include <rocksdb/cache.h>
#include <rocksdb/env.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/sst_partitioner.h>
#include <rocksdb/table.h>
#include <rocksdb/write_buffer_manager.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>

#include "engine/garbage.h"
#include "engine/hashed_memtable.h"
#include "plan/scheme.h"

namespace kaiso::storage {
namespace {

// A scan may have to wait while a whole hashed memtable is sorted.
constexpr uint64_t kMostHashedBytes = 64 * kMiB;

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
  // They take one writer at a time, and such a host applies each instance's log on one thread.
  if (config.memtable_bytes <= kMostHashedBytes) UseHashedMemtables(options);
  options.table_cache_numshardbits = 2;
  options.max_file_opening_threads = 2;
  options.write_identity_file = false;  // The MANIFEST has the ID too.
  // The host replays what was not flushed, and this flush would wait for compactions.
  options.avoid_flush_during_shutdown = true;
  // A table with both data and state would span all keys after its data, and keep ingested ones out of its level.
  options.sst_partitioner_factory = rocksdb::NewSstPartitionerFixedPrefixFactory(1);
}

}  // namespace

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

}  // namespace kaiso::storage
