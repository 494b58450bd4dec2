#include "engine/view.h"

#include <rocksdb/convenience.h>

#include <algorithm>

#include "engine/encoding.h"
#include "fs/background_reads.h"

namespace kaiso::storage {
namespace {

bool IsLive(rocksdb::DB& db, const std::string& name) {
  std::vector<rocksdb::LiveFileMetaData> tables;
  db.GetLiveFilesMetaData(&tables);
  return std::ranges::any_of(tables, [&](const auto& table) { return table.relative_filename == name; });
}

}  // namespace

Status View::Scan(const Range& range, const Lsm::ScanVisitor& visit, bool* more) {
  *more = false;
  const StoredRange stored(range);
  if (stored.start >= stored.end) return Status::OK();
  const BackgroundReads background(BackgroundReads::From::kNearest);
  rocksdb::ReadOptions options = stored.Bounds();
  options.snapshot = snapshot_.snapshot();
  options.fill_cache = false;

  const std::unique_ptr<rocksdb::Iterator> entry(db_.NewIterator(options));
  bool wanted = true;
  for (entry->SeekToFirst(); entry->Valid() && wanted; entry->Next()) {
    Value value;
    KAISO_RETURN_IF_ERROR(DecodeValue(entry->value().ToStringView(), &value));
    wanted = visit(entry->key().ToStringView().substr(1), value);
  }
  *more = entry->Valid();
  return FromRocksDb(entry->status());
}

Status VerifyTable(Lsm& lsm, const std::string& name) {
  const BackgroundReads background(BackgroundReads::From::kHome);
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  options.readahead_size = kMiB;
  const Status verified =
      FromRocksDb(rocksdb::VerifySstFileChecksum(lsm.db().GetOptions(), {}, options, lsm.db().GetName() + "/" + name));
  return verified.ok() || IsLive(lsm.db(), name) ? verified : Status::OK();
}

}  // namespace kaiso::storage
