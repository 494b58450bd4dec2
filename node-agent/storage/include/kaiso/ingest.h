// Bulk writes, which go into table files and not through the memtable.
#pragma once

#include "kaiso/storage.h"

#ifdef __cplusplus
extern "C" {
#endif

// Like kaiso_instance_apply and a flush. src/engine/engine.h says what it takes and promises.
kaiso_result kaiso_instance_ingest(kaiso_instance* instance, const kaiso_record* writes, size_t count,
                                   const char* bytes, uint64_t load_bytes);

#ifdef __cplusplus
}
#endif
