#pragma once

#include <rocksdb/db.h>
#include <rocksdb/listener.h>

#include <memory>
#include <optional>

#include "fs/folder.h"

// How the file system learns, without a patch to RocksDB, what each table is.
namespace kaiso::storage {

// The output level of the compaction that runs on this thread. Otherwise 0, which is right
// for flushes and for recovery.
int LevelBeingWritten();

// Where the flush that runs on this thread goes. It holds until the thread's next job.
struct Diversion {
  std::optional<TierIndex> tier;  // As in TablePurpose.
  bool rushed = false;
};
Diversion& FlushDiversion();

// Sets the level above, and follows tables' levels, unique IDs and heat.
std::shared_ptr<rocksdb::EventListener> NewPlacementListener(std::shared_ptr<Folder> folder);

// Tells the folder about the tables that were there when the database opened.
Status DescribeTables(rocksdb::DB& db, const Folder& folder);

}  // namespace kaiso::storage
