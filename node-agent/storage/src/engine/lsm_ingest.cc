#include <rocksdb/sst_file_writer.h>

#include <algorithm>
#include <thread>

#include "engine/encoding.h"
#include "engine/lsm.h"
#include "engine/steering.h"
#include "fs/ingested.h"

namespace kaiso::storage {
namespace {

using namespace std::chrono_literals;
using Table = std::vector<const Write*>;

Table SortedWrites(std::span<const Write> writes, KeySpace space) {
  Table table;
  for (const Write& write : writes) {
    if (write.key.space == space) table.push_back(&write);
  }
  const auto key = [](const Write* write) { return write->key.bytes; };
  if (!std::ranges::is_sorted(table, {}, key)) std::ranges::stable_sort(table, {}, key);
  const auto unused = std::ranges::unique(table.rbegin(), table.rend(), {}, key);
  table.erase(table.begin(), unused.begin().base());
  return table;
}

// RocksDB chooses the level only once the table is written. Files of L0 span most keys and hold
// few, so they are taken to be out of the way. The mover mends a wrong guess.
int LikelyLevel(rocksdb::DB& db, const Table& table) {
  std::string first;
  std::string last;
  EncodeKey(table.front()->key, &first);
  EncodeKey(table.back()->key, &last);
  rocksdb::ColumnFamilyMetaData tree;
  db.GetColumnFamilyMetaData(&tree);
  uint64_t base = kLastLevel;
  db.GetIntProperty(rocksdb::DB::Properties::kBaseLevel, &base);
  const auto overlaps = [&](const auto& file) { return file.smallestkey <= last && file.largestkey >= first; };
  int likely = 0;
  for (uint64_t level = base; level < kLevels && std::ranges::none_of(tree.levels[level].files, overlaps); ++level) {
    likely = static_cast<int>(level);
  }
  return likely;
}

// Ingestion is exempt from RocksDB's write stalls, so it could fill L0 until other writes stall for long.
void LetCompactionsCatchUp(rocksdb::DB& db, const rocksdb::Options& options) {
  for (const auto deadline = Clock::now() + 1s; Clock::now() < deadline; std::this_thread::sleep_for(10ms)) {
    std::string files = "0";
    db.GetProperty(rocksdb::DB::Properties::kNumFilesAtLevelPrefix + "0", &files);
    if (std::stoi(files) < options.level0_slowdown_writes_trigger * 3 / 4) return;
  }
}

Status WriteTable(const rocksdb::Options& options, const std::string& path, const Table& table) {
  rocksdb::EnvOptions files;
  files.writable_file_max_buffer_size =
      64 * kKiB;  // The drivers buffer, and a larger one is mapped anew for each table.
  rocksdb::SstFileWriter writer(files, options, nullptr, /*invalidate_page_cache=*/false);
  KAISO_RETURN_IF_ERROR(FromRocksDb(writer.Open(path)));
  std::string key;
  std::string value;
  for (const Write* write : table) {
    EncodeKey(write->key, &key);
    const StoredHeader header = EncodeHeader(write->value.header);
    value.assign(header.data(), header.size()).append(write->value.bytes);
    KAISO_RETURN_IF_ERROR(FromRocksDb(write->kind == Write::Kind::kPut ? writer.Put(key, value) : writer.Delete(key)));
  }
  return FromRocksDb(writer.Finish());
}

}  // namespace

Status Lsm::Ingest(std::span<const Write> writes, uint64_t load_bytes) {
  KAISO_RETURN_IF_ERROR(CheckIngestion(writes));
  rocksdb::DB& db = *db_;
  const rocksdb::Options options = db.GetOptions();
  LetCompactionsCatchUp(db, options);
  uint64_t bytes = 0;
  for (const Write& write : writes) bytes += write.key.bytes.size() + write.value.bytes.size();
  if (steering_ != nullptr) steering_->overflow().Pace(writes.size(), bytes);
  // The tables are durable at once, so the writes before them must be too.
  KAISO_RETURN_IF_ERROR(Flush());

  std::vector<std::string> paths;
  Status status = [&] {
    for (const KeySpace space : {KeySpace::kData, KeySpace::kState}) {
      const Table table = SortedWrites(writes, space);
      if (table.empty()) continue;
      const int level = LikelyLevel(db, table);
      const bool stays = space == KeySpace::kData && level == kLastLevel;
      paths.push_back(db.GetName() + "/" + IngestName(level, PrefixOf(space), stays ? load_bytes : 0));
      KAISO_RETURN_IF_ERROR(WriteTable(options, paths.back(), table));
    }
    return FromRocksDb(db.IngestExternalFile(paths, {.link_files = true, .fill_cache = false}));
  }();
  // Start-up removes one that stays.
  for (const std::string& path : paths) options.env->DeleteFile(path).PermitUncheckedError();
  // The file system has kept what a failure left. This makes RocksDB look for it, and spare what its MANIFEST may name.
  if (!status.ok() && db.DisableFileDeletions().ok()) db.EnableFileDeletions().PermitUncheckedError();
  return status;
}

}  // namespace kaiso::storage
