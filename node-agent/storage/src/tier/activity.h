#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "driver/writer_meter.h"
#include "plan/scheme.h"

namespace kaiso::storage {

// Running totals of what one keyspace does on a node. The hot paths add to them, and a sampler takes differences.
struct KeyspaceActivity {
  struct Level {
    WriterMeter writers;  // Counts time at the gate too, so it shows demand.
    std::atomic<uint64_t> written_bytes = 0;
    std::atomic<uint64_t> reads = 0;
  };

  void CountGets(uint64_t from_memory, uint64_t from_devices) {
    reads.fetch_add(from_memory + from_devices, std::memory_order_relaxed);
    if (from_memory > 0) memory_gets.fetch_add(from_memory, std::memory_order_relaxed);
    if (from_devices > 0) device_gets.fetch_add(from_devices, std::memory_order_relaxed);
  }

  const KeyspaceId id = 0;
  // Users' keys read and written.
  std::atomic<uint64_t> reads = 0;
  std::atomic<uint64_t> writes = 0;
  // Lookups of users' keys that read no device, and that read one.
  std::atomic<uint64_t> memory_gets = 0;
  std::atomic<uint64_t> device_gets = 0;
  // The time that finished writes waited for the memtables' budget, and for flushes and compactions.
  std::atomic<uint64_t> memory_stall_nanos = 0;
  std::atomic<uint64_t> compaction_stall_nanos = 0;
  WriterMeter callers;  // Inside an engine.
  WriterMeter readers;  // Inside a device.
  std::array<Level, kLevels> levels;

  std::atomic<int> instances = 0;
  std::array<std::atomic<int64_t>, kMaxTiers> table_bytes{};  // By tier, with the tables being written.
  // By tier, as of the last round of moves: it holds no more than its least share.
  std::array<std::atomic<bool>, kMaxTiers> shielded{};
  // By tier: what cached blocks may still take of its greatest share.
  std::array<std::atomic<int64_t>, kMaxTiers> block_room{};
};

// The same for a node. Threading: any thread.
class Activity {
 public:
  // It lives as long as the node, so that sums over keyspaces never fall.
  KeyspaceActivity& Of(KeyspaceId id) {
    std::scoped_lock lock(mutex_);
    return keyspaces_.try_emplace(id, id).first->second;
  }

  std::vector<KeyspaceActivity*> Keyspaces() {
    std::scoped_lock lock(mutex_);
    std::vector<KeyspaceActivity*> all;
    for (auto& entry : keyspaces_) all.push_back(&entry.second);
    return all;
  }

  WriterMeter log_writers;
  std::atomic<uint64_t> log_bytes = 0;
  std::atomic<uint64_t> log_appends = 0;  // To the commit log.
  std::atomic<uint64_t> spills = 0;

  // StorageReport in storage.proto explains these five.
  std::atomic<uint64_t> heirs = 0;
  std::atomic<uint64_t> informed_compactions = 0;
  std::atomic<uint64_t> reverse_compactions = 0;
  std::atomic<uint64_t> staging_compactions = 0;
  std::atomic<uint64_t> deferred_tables = 0;
  // The size of the instances that are being written.
  std::atomic<uint64_t> written_instance_bytes = 0;
  // What their compactions have yet to rewrite, by RocksDB's estimate.
  std::atomic<uint64_t> owed_bytes = 0;

  // These mirror the messages OverflowReport and ValueLogReport.
  struct {
    std::atomic<uint64_t> replicas = 0;
    std::atomic<uint64_t> bytes = 0;
    std::atomic<uint64_t> switches = 0;
    std::atomic<uint64_t> written_bytes = 0;
    std::atomic<uint64_t> drained_bytes = 0;
    std::atomic<uint64_t> stall_nanos = 0;
  } overflow;
  struct {
    std::atomic<uint64_t> buffer_bytes = 0;
    std::atomic<uint64_t> garbage_bytes = 0;
    std::atomic<uint64_t> reclaimed_bytes = 0;
    std::atomic<uint64_t> collected_bytes = 0;
    std::atomic<uint64_t> regrouped_bytes = 0;
    std::atomic<uint64_t> device_reads = 0;
    std::atomic<uint64_t> read_batches = 0;
  } values;

 private:
  std::mutex mutex_;
  std::map<KeyspaceId, KeyspaceActivity> keyspaces_;
};

}  // namespace kaiso::storage
