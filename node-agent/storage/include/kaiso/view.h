// Reads of a whole instance, which fill no cache and add no heat.
#pragma once

#include "kaiso/storage.h"

#ifdef __cplusplus
extern "C" {
#endif

// A view is an instance at one moment. It is closed before its instance.
typedef struct kaiso_view kaiso_view;  // NOLINT(modernize-use-using): C reads this too.

kaiso_result kaiso_view_open(kaiso_instance* instance, kaiso_view** view);
// Like kaiso_instance_scan without flags.
kaiso_result kaiso_view_scan(kaiso_view* view, int space, kaiso_bytes start, kaiso_bytes end, size_t max_bytes,
                             kaiso_record* results, size_t max_count, char* bytes, size_t capacity, kaiso_page* page);
void kaiso_view_close(kaiso_view* view);

#ifdef __cplusplus
}
#endif
