// The calls.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kaiso/future.h"
#include "kaiso/load.h"
#include "kaiso/status.h"
#include "kaiso/types.h"

namespace kaiso {
namespace internal {
class Core;
class RouteCache;
}  // namespace internal

class Scanner;

// A named set of keys. A key is 1 byte to 8 KiB, and a value 0 to 8 MiB.
//
// Each call has a blocking form and an asynchronous one, which never blocks. Calls that are under way
// together may run in any order. A write is resent where that can help, and applies once.
//
// Durability: an acknowledged write is durable on a majority of its replicas.
// Ownership: no call keeps its arguments. A Keyspace is a cheap handle. It may outlive its Client, and its
//   calls then fail with kClosed.
// Threading: any number of threads.
class [[gnu::visibility("default")]] Keyspace {
 public:
  // Fails with kNotFound if the key is absent.
  Result<Entry> Get(std::string_view key, const ReadOptions& options = {}) const {
    return GetAsync(key, options).Get();
  }

  // Reads up to 10,000 keys from all of their shards at once, and gives what Get would for each, in order.
  // It is not a snapshot. Keys that would take one shard's answer past 32 MiB fail with kLimitExceeded: ask
  // for those again. The call as a whole fails only if it could not begin.
  Result<std::vector<Result<Entry>>> MultiGet(std::vector<std::string> keys, const ReadOptions& options = {}) const {
    return MultiGetAsync(std::move(keys), options).Get();
  }

  // Returns the key's new version.
  Result<std::uint64_t> Put(std::string_view key, std::string_view value, const WriteOptions& options = {}) const {
    return PutAsync(key, value, options).Get();
  }

  // An absent key is no error, unless a condition says so.
  Status Delete(std::string_view key, const WriteOptions& options = {}) const {
    return DeleteAsync(key, options).Get();
  }

  // Adds to a signed 64-bit integer that is stored as decimal text. An absent key counts from 0.
  Result<WriteResult> Increment(std::string_view key, std::int64_t delta, const WriteOptions& options = {}) const {
    return IncrementAsync(key, delta, options).Get();
  }

  // Changes a key's expiry alone, and returns its new version. Fails with kNotFound if it is absent.
  Result<std::uint64_t> Touch(std::string_view key, const WriteOptions& options = {}) const {
    return TouchAsync(key, options).Get();
  }

  // Applies all of the writes or none, in order. Their keys must lie in one group of the keyspace.
  // A batch holds up to 10,000 writes and 32 MiB.
  Result<std::vector<WriteResult>> Batch(const std::vector<Write>& writes, Timeout timeout = {}) const {
    return BatchAsync(writes, timeout).Get();
  }

  // Removes the keys of a range, which must have a bound. It takes one atomic step for each shard or, over
  // several groups of a hash keyspace, for each page. If it fails part-way it may have applied, and can be
  // called again. Without a timeout, each step gets Config::timeout.
  Status DeleteRange(const Range& range, Timeout timeout = {}) const { return DeleteRangeAsync(range, timeout).Get(); }

  // DeleteRange for the whole keyspace.
  Status DeleteAll(Timeout timeout = {}) const { return DeleteAllAsync(timeout).Get(); }

  // Reads a range for a range-for loop, a page at a time. A hash keyspace keeps order only within a group.
  Scanner Scan(Range range, ScanOptions options = {}) const;

  // Reads one page, for a scan that must be resumable or asynchronous.
  Result<Page> ScanPage(const Range& range, const ScanOptions& options = {}) const {
    return ScanPageAsync(range, options).Get();
  }

  // Divides a range by the shards that the client knows of.
  Result<Layout> GetLayout(const Range& range = {}, Timeout timeout = {}) const {
    return GetLayoutAsync(range, timeout).Get();
  }

  // Begins a bulk load. It blocks.
  Result<Load> NewLoad(const LoadOptions& options = {}) const;

  Future<Result<Entry>> GetAsync(std::string_view key, const ReadOptions& options = {}) const;
  Future<Result<std::vector<Result<Entry>>>> MultiGetAsync(std::vector<std::string> keys,
                                                           const ReadOptions& options = {}) const;
  Future<Result<std::uint64_t>> PutAsync(std::string_view key, std::string_view value,
                                         const WriteOptions& options = {}) const;
  Future<Status> DeleteAsync(std::string_view key, const WriteOptions& options = {}) const;
  Future<Result<WriteResult>> IncrementAsync(std::string_view key, std::int64_t delta,
                                             const WriteOptions& options = {}) const;
  Future<Result<std::uint64_t>> TouchAsync(std::string_view key, const WriteOptions& options = {}) const;
  Future<Result<std::vector<WriteResult>>> BatchAsync(const std::vector<Write>& writes, Timeout timeout = {}) const;
  Future<Status> DeleteRangeAsync(const Range& range, Timeout timeout = {}) const;
  Future<Status> DeleteAllAsync(Timeout timeout = {}) const;
  Future<Result<Page>> ScanPageAsync(const Range& range, const ScanOptions& options = {}) const;
  Future<Result<Layout>> GetLayoutAsync(const Range& range = {}, Timeout timeout = {}) const;

 private:
  friend class Client;
  Keyspace(std::shared_ptr<internal::Core> core, internal::RouteCache& routes)
      : core_(std::move(core)), routes_(&routes) {}

  std::shared_ptr<internal::Core> core_;
  internal::RouteCache* routes_;
};

// An input range of Result<Entry>. A failure is the last thing that it yields.
// Threading: one thread at a time. Advancing blocks while a page is fetched.
class [[gnu::visibility("default"), nodiscard]] Scanner {
 public:
  class Iterator {
   public:
    using value_type = Result<Entry>;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Scanner& scanner) : scanner_(&scanner) {}
    value_type& operator*() const { return *scanner_->Peek(); }
    value_type* operator->() const { return &**this; }
    Iterator& operator++() { return scanner_->Peek().reset(), *this; }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !scanner_->Peek(); }

   private:
    Scanner* scanner_;
  };

  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

 private:
  friend class Keyspace;
  Scanner(Keyspace keyspace, Range range, ScanOptions options);

  // The item that is next, fetched if need be. It is empty at the end.
  std::optional<Result<Entry>>& Peek();
  Status FetchPage();

  Keyspace keyspace_;
  Range range_;
  // For the next page.
  ScanOptions options_;
  std::chrono::steady_clock::time_point began_;
  bool more_pages_ = true;
  std::vector<Entry> page_;
  std::size_t taken_ = 0;
  std::optional<Result<Entry>> next_;
};

}  // namespace kaiso
