// Reads of a whole instance: views, scrubbing and checkpoints.
#include <rocksdb/convenience.h>
#include <rocksdb/snapshot.h>

#include <algorithm>

#include "engine/encoding.h"
#include "engine/entries.h"
#include "engine/lsm.h"
#include "fs/background_reads.h"

namespace kaiso::storage {
namespace {

class LsmView : public Engine::View {
 public:
  explicit LsmView(rocksdb::DB& db) : db_(db), snapshot_(&db) {}

  Status Scan(const Range& range, const Engine::ScanVisitor& visit, bool* more) override {
    *more = false;
    const StoredRange stored(range);
    if (stored.start >= stored.end) return Status::OK();
    const BackgroundReads background(BackgroundReads::From::kNearest);
    rocksdb::ReadOptions options = stored.Bounds();
    options.snapshot = snapshot_.snapshot();
    options.fill_cache = false;

    const std::unique_ptr<rocksdb::Iterator> entry(db_.NewIterator(options));
    entry->SeekToFirst();
    return VisitEntries(*entry, /*reverse=*/false, visit, more);
  }

 private:
  rocksdb::DB& db_;
  rocksdb::ManagedSnapshot snapshot_;
};

}  // namespace

std::unique_ptr<Engine::View> Lsm::NewView() { return std::make_unique<LsmView>(*db_); }

std::vector<CheckpointFile> Lsm::Tables() {
  std::vector<rocksdb::LiveFileMetaData> live;
  db_->GetLiveFilesMetaData(&live);
  std::vector<CheckpointFile> tables;
  for (const auto& table : live) tables.push_back({table.relative_filename, table.size, table.level});
  return tables;
}

Status Lsm::VerifyTable(const std::string& name) {
  const BackgroundReads background(BackgroundReads::From::kHome);
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  options.readahead_size = kMiB;
  const Status verified =
      FromRocksDb(rocksdb::VerifySstFileChecksum(db_->GetOptions(), {}, options, db_->GetName() + "/" + name));
  return verified.ok() || std::ranges::count(Tables(), name, &CheckpointFile::name) > 0 ? verified : Status::OK();
}

Status Lsm::VisitCheckpoint(const Folder& folder, const FileVisitor& visit) {
  KAISO_RETURN_IF_ERROR(Flush());
  return VisitLiveFiles(*db_, folder, visit);
}

}  // namespace kaiso::storage
