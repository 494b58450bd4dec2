#pragma once

#include <rocksdb/env.h>

#include <atomic>

namespace kaiso::storage {

// While one exists, it occupies the threads that compact, however many the process has or will get. One at a time.
class StoppedCompactions {
 public:
  StoppedCompactions() {
    constexpr int kMoreThanAnyPool = 1024;
    stopped_ = true;
    for (int job = 0; job < kMoreThanAnyPool; ++job) {
      rocksdb::Env::Default()->Schedule([](void*) { stopped_.wait(true); }, nullptr, rocksdb::Env::LOW, &stopped_);
    }
  }
  StoppedCompactions(const StoppedCompactions&) = delete;

  ~StoppedCompactions() {
    rocksdb::Env::Default()->UnSchedule(&stopped_, rocksdb::Env::LOW);
    stopped_ = false;
    stopped_.notify_all();
  }

 private:
  static inline std::atomic<bool> stopped_ = false;
};

}  // namespace kaiso::storage
