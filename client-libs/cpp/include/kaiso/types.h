// What calls take and return. Keys and values are strings of any bytes.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace kaiso {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

// Covers routing, backoff and every attempt of a call. Unset means Config::timeout.
using Timeout = std::optional<std::chrono::milliseconds>;

struct Entry {
  // Set by scans only.
  std::string key{};
  std::string value{};
  // Never 0. A key's version only grows, also across deletion.
  std::uint64_t version = 0;
  std::optional<Time> expires_at{};
};

// Guards a write, which fails with kConditionFailed unless it holds. An expired key counts as absent.
struct Condition {
  static Condition Absent() { return {Kind::kAbsent}; }
  static Condition Present() { return {Kind::kPresent}; }
  // Version 0 means absent.
  static Condition AtVersion(std::uint64_t version) { return {version ? Kind::kVersion : Kind::kAbsent, version}; }

  enum class Kind : std::uint8_t { kNone, kAbsent, kPresent, kVersion };
  Kind kind = Kind::kNone;
  std::uint64_t version = 0;
};

// Says when a key goes. By default that is the keyspace's choice, and Increment keeps the key's.
struct Expiry {
  // `ttl` must be positive.
  static Expiry After(std::chrono::milliseconds ttl) { return {Kind::kAfter, ttl}; }
  template <typename Duration>
  static Expiry At(std::chrono::sys_time<Duration> time) {
    return {Kind::kAt, std::chrono::ceil<std::chrono::milliseconds>(time.time_since_epoch())};
  }
  static Expiry Keep() { return {Kind::kKeep}; }
  static Expiry Never() { return {Kind::kNever}; }

  enum class Kind : std::uint8_t { kDefault, kAfter, kAt, kKeep, kNever };
  Kind kind = Kind::kDefault;
  // From the write, or from 1970.
  std::chrono::milliseconds offset{};
};

struct ReadOptions {
  // Lets any replica answer that is at most this far behind. Zero is linearizable.
  std::chrono::milliseconds max_staleness{};
  Timeout timeout{};
};

struct WriteOptions {
  Condition condition{};
  // A delete takes none.
  Expiry expiry{};
  Timeout timeout{};
};

// One step of a batch.
struct Write {
  static Write Put(std::string key, std::string value, Condition condition = {}, Expiry expiry = {}) {
    return {Kind::kPut, std::move(key), std::move(value), 0, condition, expiry};
  }
  static Write Delete(std::string key, Condition condition = {}) {
    return {Kind::kDelete, std::move(key), {}, 0, condition, {}};
  }
  static Write Increment(std::string key, std::int64_t delta, Condition condition = {}, Expiry expiry = {}) {
    return {Kind::kIncrement, std::move(key), {}, delta, condition, expiry};
  }
  // In a batch, an absent key is no error.
  static Write Touch(std::string key, Condition condition = {}, Expiry expiry = {}) {
    return {Kind::kTouch, std::move(key), {}, 0, condition, expiry};
  }

  enum class Kind : std::uint8_t { kPut, kDelete, kIncrement, kTouch };
  Kind kind = Kind::kPut;
  std::string key{};
  std::string value{};
  std::int64_t delta = 0;
  Condition condition{};
  Expiry expiry{};
};

struct WriteResult {
  // The key's new version: 0 after a delete, and after a touch of an absent key.
  std::uint64_t version = 0;
  // The result of an increment.
  std::int64_t counter = 0;
};

// Selects the keys that meet all of its fields. An empty field sets no bound.
struct Range {
  // Inclusive.
  std::string start{};
  // Exclusive.
  std::string end{};
  std::string prefix{};
};

// A share of a keyspace. The default is all of it.
struct Part {
  // Routing keys, which in a hash keyspace are not keys. They may be stored. An empty one sets no bound.
  std::string start{};
  std::string end{};
};

// What a keyspace's name stands for, and how to scan a range of it in parallel.
struct Layout {
  // The node's ID, for an agent that serves alone.
  std::string cluster_id{};
  // New for a keyspace that is swapped, or deleted and made again.
  std::uint64_t keyspace_id = 0;
  // In the order of a scan, about one for each shard. Each key of the range lies in exactly one, whatever splits
  // and moves follow.
  std::vector<Part> parts{};
};

struct ScanOptions {
  bool reverse = false;
  bool keys_only = false;
  // The most entries to return. Zero means no limit.
  std::size_t limit = 0;
  // The size at which a page ends. Zero means 1 MiB; the most is 16 MiB.
  std::size_t page_bytes = 0;
  // Continues from a Page of the same range and direction.
  std::string cursor{};
  std::chrono::milliseconds max_staleness{};
  // Keeps to one of the parts of a Layout.
  Part part{};
  // Covers the whole scan. If it is unset, each page gets Config::timeout.
  Timeout timeout{};
};

// A consistent snapshot of part of a range.
struct Page {
  // May be empty although more follow.
  std::vector<Entry> entries{};
  // Empty after the last page. It holds no state on the server, so another process may use it, in any
  // language, whatever restarts, splits and moves come between.
  std::string cursor{};
};

}  // namespace kaiso
