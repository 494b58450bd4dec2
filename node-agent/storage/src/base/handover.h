#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace kaiso::storage {

// RocksDB passes our objects from thread to thread by atomics that TSan cannot see. These tell it, and do nothing else.
#ifdef __SANITIZE_THREAD__
inline void HandToRocksDb(const void* object) { __tsan_release(const_cast<void*>(object)); }
inline void TakeFromRocksDb(const void* object) { __tsan_acquire(const_cast<void*>(object)); }
#else
inline void HandToRocksDb(const void* /*object*/) {}
inline void TakeFromRocksDb(const void* /*object*/) {}
#endif

}  // namespace kaiso::storage
