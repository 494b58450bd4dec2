// Bulk loads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "kaiso/status.h"
#include "kaiso/types.h"

namespace kaiso {
namespace internal {
class Loader;
}  // namespace internal

struct LoadOptions {
  // Names the load. Zero means a new one. Give the same to go on after a crash: for 30 days, shards pass over
  // the keys that it has covered, so a record that comes again overwrites no later write.
  std::array<std::uint8_t, 16> id{};
  // Passes over the keys that exist.
  bool if_absent = false;
  // Stores each record's version, and implies if_absent. The keyspace must have taken no other write.
  bool keep_versions = false;
  // The most chunks in flight, from 1 to 16. Each has about 4 MiB.
  std::size_t parallel = 4;
  // For each call of the load.
  Timeout timeout{};
};

struct Record {
  std::string_view key{};
  std::string_view value{};
  // Counts only with LoadOptions::keep_versions.
  std::uint64_t version = 0;
  // The keyspace's default, Expiry::At or Expiry::Never.
  Expiry expiry{};
};

// Counts records that are durable.
struct LoadTotals {
  // Includes those that an earlier attempt stored. The bytes are those of keys and values.
  std::uint64_t stored = 0;
  std::uint64_t stored_bytes = 0;
  // Passed over, since their key existed.
  std::uint64_t present = 0;

  // So many of the first records are all done. A load that is resumed may leave them out.
  std::uint64_t leading() const { return stored + present; }
};

// Stores sorted records, which shards write straight into table files. It stays with the keyspace that had the
// name when it began.
//
// Durability: each chunk is atomic, and the load as a whole is not. All is durable once Finish succeeds. After a
//   failure, more may be stored than the totals say.
// Ownership: a Load that is dropped loses its last records, and leaves its chunks in flight running.
// Threading: one thread at a time, and never a callback.
class [[gnu::visibility("default"), nodiscard]] Load {
 public:
  Load(Load&&) noexcept;
  Load& operator=(Load&&) noexcept;
  ~Load();

  // What a key is sorted by, which may be the key itself. That is the order of a scan.
  std::string SortKey(std::string_view key) const;
  // Undoes SortKey. The result is a part of the argument.
  std::string_view KeyOf(std::string_view sort_key) const;

  // Says about how many bytes of keys and values the whole load has. Nodes then write it straight to a tier that
  // can hold it. Call it before Add, or not at all.
  void Expect(std::uint64_t bytes);

  // Copies a record, whose sort key must be above the last one's. It blocks while too many chunks are in flight.
  // The load goes on after a bad record, and ends at a failed chunk.
  Status Add(const Record& record);
  // Sends the last chunk, and waits for all.
  Result<LoadTotals> Finish();
  // Counts the chunks that Add and Finish have waited for.
  LoadTotals totals() const;

 private:
  friend class Keyspace;
  explicit Load(std::unique_ptr<internal::Loader> loader);

  std::unique_ptr<internal::Loader> loader_;
};

}  // namespace kaiso
