#pragma once

#include <rocksdb/sst_partitioner.h>

#include <memory>
#include <span>
#include <string>

namespace kaiso::storage {

// While one exists, a compaction that this thread starts begins a new table at each of the keys, which are in order.
// RocksDB fits its own compactions' tables to the level beneath, but not those of CompactFiles.
class Cuts {
 public:
  explicit Cuts(std::span<const std::string> keys) : keys_(keys) { current_ = this; }
  Cuts(const Cuts&) = delete;
  ~Cuts() { current_ = nullptr; }

  static std::span<const std::string> Current() { return current_ == nullptr ? decltype(keys_)() : current_->keys_; }

 private:
  static inline thread_local const Cuts* current_ = nullptr;

  const std::span<const std::string> keys_;
};

// Follows Cuts, and also `usual` unless that is null.
std::shared_ptr<rocksdb::SstPartitionerFactory> NewCutter(std::shared_ptr<rocksdb::SstPartitionerFactory> usual);

}  // namespace kaiso::storage
