#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

#include "fs/folder.h"

// RocksDB cannot tell that the end of what it last wrote is gone. So each instance has one empty
// file, whose name says how far it got: "wrote-<number>" for the write-ahead log that it began when
// it was last opened, or, if it is unlogged, "wrote-MANIFEST-<number>-<bytes synced>".
namespace kaiso::storage {

// Call after opening, before any write. Durable on OK.
Status WitnessNewestLog(Folder& folder);

// Witnesses each sync of a MANIFEST. That costs no sync of its own, so a power cut may leave the witness behind.
std::unique_ptr<rocksdb::FSWritableFile> WitnessSyncs(Folder& folder, const std::string& name,
                                                      std::unique_ptr<rocksdb::FSWritableFile> manifest);

// Corruption if the folder has less than was witnessed. Call before opening.
Status CheckWitness(const Folder& folder);

}  // namespace kaiso::storage
