#pragma once

#include <rocksdb/iterator.h>

#include "engine/encoding.h"
#include "engine/engine.h"

namespace kaiso::storage {

// Visits the entries from where the iterator stands, as Engine::Scan does.
inline Status VisitEntries(rocksdb::Iterator& entry, bool reverse, const Engine::ScanVisitor& visit, bool* more) {
  for (bool wanted = true; entry.Valid() && wanted; reverse ? entry.Prev() : entry.Next()) {
    Value value;
    KAISO_RETURN_IF_ERROR(DecodeValue(entry.value().ToStringView(), &value));
    wanted = visit(entry.key().ToStringView().substr(1), value);
  }
  *more = entry.Valid();
  return FromRocksDb(entry.status());
}

}  // namespace kaiso::storage
