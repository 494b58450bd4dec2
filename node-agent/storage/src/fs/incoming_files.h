#pragma once

#include <rocksdb/db.h>
#include <rocksdb/file_system.h>

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "fs/checkpoint.h"

namespace kaiso::storage {

// Writes the bytes of an Export into an empty folder, each table where this node's scheme wants its level.
// Threading: one thread at a time. After a failure it takes nothing more.
class IncomingFiles {
 public:
  // InvalidArgument unless a checkpoint could have these files, and NoSpace if the folder cannot hold them.
  static Status Check(const std::vector<CheckpointFile>& files, const Folder& folder);

  static EngineKind EngineOf(const std::vector<CheckpointFile>& files);

  // The files must have passed Check.
  IncomingFiles(Folder& folder, std::vector<CheckpointFile> files) : folder_(folder), files_(std::move(files)) {}

  // Durability: a file is synced with its last byte.
  Status Write(std::string_view bytes);
  Status RequireWhole() const;
  // Corruption unless the database, opened on the files, uses every table and finds every block sound.
  Status Verify(rocksdb::DB& db) const;

 private:
  Status WritePart(std::string_view& bytes);

  Folder& folder_;
  const std::vector<CheckpointFile> files_;
  size_t whole_files_ = 0;
  std::unique_ptr<rocksdb::FSWritableFile> writer_;
  Status failure_;
};

}  // namespace kaiso::storage
