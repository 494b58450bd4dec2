#include <algorithm>
#include <vector>

#include "engine/encoding.h"
#include "engine/lsm.h"

namespace kaiso::storage {
namespace {

// A range with less than this is measured entry by entry, since estimates cannot see into a block.
constexpr uint64_t kScannedBytes = kMiB;
constexpr uint64_t kMaxSkippedEntries = 1'000'000;
constexpr size_t kMaxPrefixBytes = 16 * kKiB;

enum class Counting : uint8_t { kTables, kTablesAndMemtables };

// It reads only indexes, which are in memory.
uint64_t BytesBetween(rocksdb::DB& db, const std::string& start, const std::string& end, Counting counting) {
  if (start >= end) return 0;
  rocksdb::SizeApproximationOptions options;
  options.include_memtables = counting == Counting::kTablesAndMemtables;
  const rocksdb::Range range(start, end);
  uint64_t bytes = 0;
  db.GetApproximateSizes(options, db.DefaultColumnFamily(), &range, 1, &bytes).PermitUncheckedError();
  return bytes;
}

// Builds, byte by byte, a stored key that has about half of the range's table bytes before it.
std::string HalfwayThroughTables(rocksdb::DB& db, const std::string& start, const std::string& end) {
  const auto before = [&](const std::string& key) {
    return BytesBetween(db, start, std::min(key, end), Counting::kTables);
  };
  const uint64_t half = before(end) / 2;
  std::string key(1, PrefixOf(KeySpace::kData));
  while (key.size() < kMaxPrefixBytes && before(key) < half - half / 32 && before(key + '\0') <= half) {
    unsigned byte = 0;
    for (unsigned bit = 0x80; bit != 0; bit >>= 1) {
      if (before(key + static_cast<char>(byte | bit)) <= half) byte |= bit;
    }
    key += static_cast<char>(byte);
  }
  return key;
}

struct Weighed {
  std::string key;
  uint64_t bytes_before;
};

Status StatusOf(const rocksdb::Iterator& entry) {
  return entry.status().IsIncomplete() ? Status::Busy("the range has too many deleted keys; try again after compaction")
                                       : FromRocksDb(entry.status());
}

}  // namespace

uint64_t Lsm::Estimate(std::string_view start, std::string_view end) {
  const StoredRange stored({.start = start, .end = end});
  return BytesBetween(*db_, stored.start, stored.end, Counting::kTablesAndMemtables);
}

Status Lsm::Middle(std::string_view start, std::string_view end, std::string* key) {
  const auto empty = [] { return Status::NotFound("the range has no keys"); };
  const StoredRange stored({.start = start, .end = end});
  if (stored.start >= stored.end) return empty();
  rocksdb::ReadOptions options = stored.Bounds();
  options.fill_cache = false;
  options.max_skippable_internal_keys = kMaxSkippedEntries;
  const std::unique_ptr<rocksdb::Iterator> entry(db_->NewIterator(options));

  std::vector<Weighed> head;
  uint64_t bytes = 0;
  for (entry->SeekToFirst(); entry->Valid() && (bytes < kScannedBytes || head.size() < 2); entry->Next()) {
    head.push_back({entry->key().ToString().substr(1), bytes});
    bytes += entry->key().size() + entry->value().size();
  }
  KAISO_RETURN_IF_ERROR(StatusOf(*entry));
  if (head.empty()) return empty();
  if (!entry->Valid()) {
    *key = std::ranges::lower_bound(head.begin(), head.end() - 1, bytes / 2, {}, &Weighed::bytes_before)->key;
    return Status::OK();
  }

  // A memtable's estimate is too rough to search by.
  if (Estimate(start, end) > BytesBetween(*db_, stored.start, stored.end, Counting::kTables) * 5 / 4) {
    KAISO_RETURN_IF_ERROR(Flush());
  }
  entry->Seek(HalfwayThroughTables(*db_, stored.start, stored.end));
  if (!entry->Valid() && entry->status().ok()) entry->SeekToLast();
  KAISO_RETURN_IF_ERROR(StatusOf(*entry));
  *key = std::max<std::string_view>(head[1].key, entry->key().ToStringView().substr(1));
  return Status::OK();
}

}  // namespace kaiso::storage
