#pragma once

#include <rocksdb/db.h>

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fs/folder.h"

// Copies of a database as it would be found after a crash. Writes to it may go on meanwhile.
namespace kaiso::storage {

// Gets a table, or else the contents of a small file.
using FileVisitor =
    std::function<Status(const std::string& name, const std::shared_ptr<StoredFile>& table, std::string contents)>;
// Calls a visitor with each file of a checkpoint.
using CheckpointSource = std::function<Status(const FileVisitor&)>;

// Visits what RocksDB has made durable.
Status VisitLiveFiles(rocksdb::DB& db, const Folder& source, const FileVisitor& visit);

// Fills an empty folder on the same devices: hard links to the tables, and copies of the rest. Durable on OK.
Status WriteCheckpoint(const CheckpointSource& source, Folder& target);

struct CheckpointFile {
  std::string name;
  uint64_t bytes = 0;
  int level = 0;  // Of a table.
};

// A checkpoint to be read out. It keeps each table's bytes until they are read, and holds back nothing else.
// Threading: one thread at a time. Ownership: the tier set outlives it.
class Export {
 public:
  // Call once.
  Status Pin(const CheckpointSource& source);

  const std::vector<CheckpointFile>& files() const { return files_; }
  // Fills the buffer with the next bytes of the files, which follow each other with nothing between.
  Status Read(std::span<char> buffer);

 private:
  struct Source {
    std::shared_ptr<StoredFile> table;
    std::string contents;  // Of any other file.
  };

  std::vector<CheckpointFile> files_;
  std::deque<Source> unread_;
  uint64_t offset_ = 0;  // In the first of them.
};

}  // namespace kaiso::storage
