#pragma once

#include <rocksdb/options.h>

namespace kaiso::storage {

// Gives a database memtables that find a key by its hash, and sort their entries only for an iterator or a flush.
// An index's entries are so small that a memtable holds over 100,000, and each walk of its skip list waits for memory.
// An iterator sees the writes that came before it was made, so it must not be refreshed.
void UseHashedMemtables(rocksdb::Options& options);

}  // namespace kaiso::storage
