#pragma once

#include <rocksdb/advanced_cache.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/engine_config.h"
#include "engine/records.h"

namespace kaiso::storage {

struct ValueRead;

// A node's values in memory. They share RocksDB's block cache, so both engines keep to one budget. What scans have
// read is named by its place, so it is never stale, and it goes first. Threading: any thread.
class ValueCache {
 public:
  class Keys;

  ValueCache(std::shared_ptr<rocksdb::Cache> memory, const EngineConfig& config);

  // Fills in the record, if it is here.
  bool FindScanned(ValueRead& read);
  void InsertScanned(const ValueRead& read);

  // Whether a scan has read the value lately. It may err either way.
  bool NoteScanned(const ValueRead& read);
  // Takes memory for records that wait to be regrouped, unless too many do.
  bool Hold(uint64_t bytes);
  void Release(uint64_t bytes) { held_bytes_ -= bytes; }
  uint64_t regroup_bytes() const { return most_held_bytes_ / 2; }

 private:
  using Name = std::array<uint64_t, 2>;

  // Gets the entry's bytes, if it is here.
  template <typename Use>
  bool Find(const Name& name, Use use);
  void Insert(const Name& name, std::string bytes, rocksdb::Cache::Priority priority);

  const std::shared_ptr<rocksdb::Cache> memory_;
  const uint64_t most_held_bytes_;
  std::atomic<uint64_t> held_bytes_ = 0;
  std::once_flag first_instance_;
  // Fingerprints of what was lately scanned, and lately missed, each in a slot that its hash picks.
  std::vector<std::atomic<uint8_t>> scanned_;
  std::vector<std::atomic<uint8_t>> missed_;
  // Each is for the keys that hash to it: the writes that have ended, and in its low half those under way.
  std::vector<std::atomic<uint64_t>> stamps_;
};

// What one open instance's gets have read, by key, so that a hot key needs no look at the index.
//
// An entry's name holds its key's stamp, and a write changes the stamp both before it and after. So nobody can find an
// entry from before a write that has begun, and nothing need be erased.
class ValueCache::Keys {
 public:
  // A key's name at one moment.
  struct Ticket {
    Name name{};
    bool valid = false;  // Not during a write.

    bool operator==(const Ticket&) const = default;
  };

  // Lives as long as a write.
  class Writing {
   public:
    Writing(Keys& keys, std::span<const Write> writes) : keys_(keys), writes_(writes) { keys_.Stamp(writes_, kBegun); }
    Writing(const Writing&) = delete;
    ~Writing() { keys_.Stamp(writes_, kEnded - kBegun); }

   private:
    Keys& keys_;
    const std::span<const Write> writes_;
  };

  explicit Keys(ValueCache& cache);

  // Take it before reading the index.
  Ticket TicketOf(std::string_view key) const;
  // On a hit, `value` points into `bytes`.
  bool Find(const Ticket& ticket, std::string_view key, std::pmr::string* bytes, Value* value);
  // It takes a value only when it is read again soon, so that those read once, or often replaced, displace nothing.
  void Insert(const Ticket& ticket, std::string_view key, const Value& value);

 private:
  static constexpr uint64_t kBegun = 1;
  static constexpr uint64_t kEnded = uint64_t{1} << 32;

  uint64_t HashOf(std::string_view key) const;
  void Stamp(std::span<const Write> writes, uint64_t change);

  ValueCache& cache_;
  const uint64_t seed_;               // Random, since reopening may undo writes.
  std::atomic<uint64_t> ranges_ = 0;  // The stamp of range deletes.
};

}  // namespace kaiso::storage
