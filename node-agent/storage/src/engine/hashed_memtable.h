#pragma once

#include <rocksdb/options.h>

namespace kaiso::storage {

// Gives a database memtables that find a key by its hash, and sort their entries only for an iterator or a flush.
// RocksDB's own walk a skip list for each get and each write, and every step of that waits for memory.
// An iterator sees the writes that came before it was made, so it must not be refreshed.
void UseHashedMemtables(rocksdb::Options& options);

}  // namespace kaiso::storage
