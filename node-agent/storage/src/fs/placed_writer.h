#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

#include "fs/folder.h"

namespace kaiso::storage {

// What a table is being written for.
struct TablePurpose {
  int level = 0;
  uint64_t expected_bytes = 0;
  bool imported = false;    // Then even level 0 does not get a flush's room and priority.
  uint64_t load_bytes = 0;  // Of the bulk load that it is a part of. It passes over tiers too small for that.
};

// Creates a file on the tier that the scheme names for it, or on the next one with room.
// A file that outgrows its device moves on, whole, to the next; it fails with NoSpace only
// when no device has room. After any other failure, it takes no more writes.
Status NewPlacedWriter(Folder& folder, const std::string& name, TablePurpose purpose,
                       std::unique_ptr<rocksdb::FSWritableFile>* writer);

}  // namespace kaiso::storage
