#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace kaiso::storage {

// RocksDB passes our objects from thread to thread by atomics that TSan cannot see. These tell it, and do nothing else.
#ifdef __SANITIZE_THREAD__
inline void HandToRocksDb(void* object) { __tsan_release(object); }
inline void TakeFromRocksDb(void* object) { __tsan_acquire(object); }
#else
inline void HandToRocksDb(void* /*object*/) {}
inline void TakeFromRocksDb(void* /*object*/) {}
#endif

}  // namespace kaiso::storage
