#include "fs/checkpoint.h"

#include <algorithm>
#include <limits>

#include "fs/placed_writer.h"
#include "fs/readers.h"

namespace kaiso::storage {
namespace {

Status ReadContents(const Folder& source, const rocksdb::LiveFileStorageInfo& file, std::string* contents) {
  *contents = file.replacement_contents;
  if (!contents->empty()) return Status::OK();
  std::unique_ptr<rocksdb::FSSequentialFile> reader;
  KAISO_RETURN_IF_ERROR(NewSequentialReader(source, file.relative_filename, &reader));
  contents->resize(file.size);
  rocksdb::Slice read;
  KAISO_RETURN_IF_ERROR(reader->Read(file.size, {}, &read, contents->data(), nullptr));
  return read.size() == file.size ? Status::OK() : ShortRead(file.relative_filename);
}

Status VisitWhileKept(rocksdb::DB& db, const Folder& source, const FileVisitor& visit) {
  rocksdb::LiveFilesStorageInfoOptions options;
  options.wal_size_for_flush = std::numeric_limits<uint64_t>::max();  // Its own flush would wait for compactions.
  std::vector<rocksdb::LiveFileStorageInfo> files;
  KAISO_RETURN_IF_ERROR(FromRocksDb(db.GetLiveFilesStorageInfo(options, &files)));
  for (const rocksdb::LiveFileStorageInfo& file : files) {
    if (file.size == 0 || file.file_type == rocksdb::kOptionsFile) continue;  // Opening makes these anew.
    std::shared_ptr<StoredFile> table;
    std::string contents;
    if (file.file_type == rocksdb::kTableFile) {
      table = source.Find(file.relative_filename);
      if (table == nullptr) return Status::Corruption(file.relative_filename + " is on none of the tiers");
    } else {
      KAISO_RETURN_IF_ERROR(ReadContents(source, file, &contents));
    }
    KAISO_RETURN_IF_ERROR(visit(file.relative_filename, table, std::move(contents)));
  }
  return Status::OK();
}

}  // namespace

Status VisitLiveFiles(rocksdb::DB& db, const Folder& source, const FileVisitor& visit) {
  KAISO_RETURN_IF_ERROR(FromRocksDb(db.DisableFileDeletions()));
  const Status visited = VisitWhileKept(db, source, visit);
  const Status enabled = FromRocksDb(db.EnableFileDeletions());
  return visited.ok() ? enabled : visited;
}

Status WriteCheckpoint(const CheckpointSource& source, Folder& target) {
  const auto add = [&](const std::string& name, const std::shared_ptr<StoredFile>& table, const std::string& contents) {
    if (table != nullptr) return target.Link(name, table);
    return WritePlacedFile(target, name, {}, contents);
  };
  KAISO_RETURN_IF_ERROR(source(add));
  return target.SyncDirectories();
}

Status Export::Pin(const CheckpointSource& source) {
  const auto add = [&](const std::string& name, const std::shared_ptr<StoredFile>& table, std::string contents) {
    files_.push_back(table == nullptr ? CheckpointFile{name, contents.size()}
                                      : CheckpointFile{name, table->size, table->LevelOrLast()});
    unread_.push_back({table, std::move(contents)});
    return table == nullptr ? Status::OK() : table->OpenHome();
  };
  return source(add);
}

Status Export::Read(std::span<char> buffer) {
  while (!buffer.empty()) {
    if (unread_.empty()) return Status::InvalidArgument("the export has no more bytes");
    const Source& source = unread_.front();
    const uint64_t size = files_[files_.size() - unread_.size()].bytes;
    const std::span<char> part = buffer.first(std::min<uint64_t>(buffer.size(), size - offset_));
    if (source.table == nullptr) {
      source.contents.copy(part.data(), part.size(), offset_);
    } else {
      // Always from the home, so that a damaged cached copy cannot spread.
      const std::shared_ptr<Copy> home = source.table->home();
      home->device.background_read_bytes += part.size();
      KAISO_RETURN_IF_ERROR(home->reader->Read(offset_, part));
    }
    buffer = buffer.subspan(part.size());
    offset_ = (offset_ + part.size()) % size;
    if (offset_ == 0) unread_.pop_front();
  }
  return Status::OK();
}

}  // namespace kaiso::storage
