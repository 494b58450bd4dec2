#include "engine/lsm_pool.h"

#include <malloc.h>
#include <rocksdb/write_buffer_manager.h>

#include <algorithm>
#include <thread>

#include "engine/lsm.h"
#include "engine/lsm_options.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;

// The allocator keeps freed memtables and blocks in the arenas of the threads that made them, and
// with many instances that comes to as much as the budgets again.
class HeapTrimmer {
 public:
  void TrimIfDue(uint64_t calls) {
    if (Clock::now() < next_) return;
    next_ = Clock::now() + kEvery;
    // Flushes trail the last write, so there is one more round after it.
    const bool used = std::exchange(calls_, calls) != calls;
    if (std::exchange(was_used_, used) || used) malloc_trim(0);
  }

 private:
  static constexpr Clock::duration kEvery = 10s;

  Clock::time_point next_ = Clock::now() + kEvery;
  uint64_t calls_ = 0;
  bool was_used_ = false;
};

}  // namespace

LsmPool::LsmPool(const EngineConfig& config, Events& events)
    : config_(config),
      events_(events),
      options_(SharedOptions(config, events)),
      reviewer_(500ms, [this](const std::stop_token&) { members_.ForEach(&Lsm::ReviewCompactions); }),
      pause_watcher_(config.short_pause, [this](const std::stop_token&) { members_.ForEach(&Lsm::WatchForPause); }),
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
