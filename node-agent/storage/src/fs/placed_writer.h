#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <optional>
#include <string>

#include "fs/folder.h"

namespace kaiso::storage {

// What a table is being written for.
struct TablePurpose {
  int level = 0;
  uint64_t expected_bytes = 0;
  bool imported = false;          // Then even level 0 does not get a flush's room and priority.
  uint64_t load_bytes = 0;        // Of the bulk load that it is a part of. It passes over tiers too small for that.
  std::optional<TierIndex> tier;  // In place of the scheme's.
  bool rushed = false;            // Compactions and moves leave its device to it.
};

// Creates a file on the tier that the scheme names for it, or on the next one with room.
// A file that outgrows its device moves on, whole, to the next; it fails with NoSpace only
// when no device has room. After any other failure, it takes no more writes.
// Allocate makes room ahead of an append, and leaves the file as it was if there is none.
Status NewPlacedWriter(Folder& folder, const std::string& name, TablePurpose purpose,
                       std::unique_ptr<rocksdb::FSWritableFile>* writer);

// Writes a whole file in that way. Durable on OK.
Status WritePlacedFile(Folder& folder, const std::string& name, TablePurpose purpose, std::string_view contents);

}  // namespace kaiso::storage
