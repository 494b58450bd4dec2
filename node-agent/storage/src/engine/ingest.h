#pragma once

#include <span>

#include "engine/lsm.h"

namespace kaiso::storage {

// Stores puts and deletes as one table for each space, at the deepest level that has nothing in
// their way. Neither the memtable nor the block cache sees them. Of two writes of a key, the later wins.
// load_bytes, if known, is all that the node is to take in this way. The last level then passes over a tier without
//   room for that.
// Durability: atomic, and durable on OK. No crash keeps them without every earlier Apply.
//   After a failure they may or may not have been stored, and the call may be repeated.
// Threading: it must not overlap another write to the instance.
Status Ingest(Lsm& lsm, std::span<const Write> writes, uint64_t load_bytes = 0);

}  // namespace kaiso::storage
