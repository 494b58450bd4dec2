#pragma once

#include <rocksdb/file_system.h>
#include <rocksdb/version.h>

// What a read is for, as far as this version of RocksDB tells a file system.
namespace kaiso::storage {

#if ROCKSDB_MAJOR >= 10

inline bool IsGet(const rocksdb::IOOptions& options) {
  using enum rocksdb::Env::IOActivity;
  return options.io_activity == kGet || options.io_activity == kMultiGet;
}

inline bool IsScan(const rocksdb::IOOptions& options) {
  return options.io_activity == rocksdb::Env::IOActivity::kDBIterator;
}

// The same read has just failed a checksum.
inline bool IsRetry(const rocksdb::IOOptions& options) { return options.verify_and_reconstruct_read; }

#else

// Compactions give their reads a priority. Scans pass for gets.
inline bool IsGet(const rocksdb::IOOptions& options) { return options.rate_limiter_priority == rocksdb::Env::IO_TOTAL; }
inline bool IsScan(const rocksdb::IOOptions& /*options*/) { return false; }
inline bool IsRetry(const rocksdb::IOOptions& /*options*/) { return false; }

#endif

}  // namespace kaiso::storage
