#pragma once

#include <rocksdb/snapshot.h>

#include "engine/lsm.h"

namespace kaiso::storage {

// An instance as it was at one moment, for reading all of it. It pins no memtable and no table:
// compaction keeps the values that it sees, except those that expire.
// Ownership: the instance must outlive it. Threading: any thread.
class View {
 public:
  explicit View(Lsm& lsm) : db_(lsm.db()), snapshot_(&db_) {}

  // Like Lsm::Scan, but only forwards. It fills no cache, and adds no heat.
  Status Scan(const Range& range, const Lsm::ScanVisitor& visit, bool* more);

 private:
  rocksdb::DB& db_;
  rocksdb::ManagedSnapshot snapshot_;
};

// Checks every block of a table at its home, past all caches. A table that has been compacted away is sound.
Status VerifyTable(Lsm& lsm, const std::string& name);

}  // namespace kaiso::storage
