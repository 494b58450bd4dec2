// The node's commit log: records in segment files. src/log/commit_log.h says what each call promises.
#pragma once

#include "kaiso/storage.h"

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using,performance-enum-size)

typedef struct kaiso_log kaiso_log;

// A segment of 0 means no record.
typedef struct {
  uint64_t segment;
  uint64_t offset;
  uint64_t segment_bytes;
} kaiso_log_place;

typedef enum { KAISO_LOG_ROOMY = 0, KAISO_LOG_CRAMPED, KAISO_LOG_FULL } kaiso_log_pressure;

// `bound_bytes` is what is asked for, and becomes what is given. KAISO_BUSY if the log is open.
kaiso_result kaiso_log_open(kaiso_node* node, uint64_t* bound_bytes, kaiso_log** log);
void kaiso_log_close(kaiso_log* log);
kaiso_result kaiso_log_discard(kaiso_node* node);

// `record` points into the log's memory, until the next call.
kaiso_result kaiso_log_next(kaiso_log* log, kaiso_log_place* place, kaiso_bytes* record);
kaiso_result kaiso_log_append(kaiso_log* log, kaiso_bytes record, int frees_room, kaiso_log_place* place);
kaiso_result kaiso_log_read(kaiso_log* log, uint64_t segment, uint64_t offset, char* bytes, size_t size);
int kaiso_log_is_mapped(kaiso_log* log, uint64_t segment);
void kaiso_log_drop_before(kaiso_log* log, uint64_t segment);
// Fails if the log has. It does no I/O.
kaiso_result kaiso_log_state(kaiso_log* log, kaiso_log_pressure* pressure);

// NOLINTEND(modernize-use-using,performance-enum-size)
#ifdef __cplusplus
}
#endif
