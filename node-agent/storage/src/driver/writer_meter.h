#pragma once

#include <atomic>
#include <cstdint>

#include "base/units.h"

namespace kaiso::storage {

// Adds up the time that callers spend somewhere. Its growth in a second is their mean number.
class WriterMeter {
 public:
  class Scope {
   public:
    explicit Scope(WriterMeter& meter, int64_t callers = 1) : meter_(meter), callers_(callers) {}
    Scope(const Scope&) = delete;
    ~Scope() { meter_.ticks_.fetch_add((Clock::now() - start_).count() * callers_, std::memory_order_relaxed); }

   private:
    WriterMeter& meter_;
    const int64_t callers_;
    const Clock::time_point start_ = Clock::now();
  };

  // For calls that may take little longer than reading the clock. After a short one, a thread times only one
  // call in 32, and counts it for all.
  class Sample {
   public:
    explicit Sample(WriterMeter& meter) : meter_(meter) {
      if (--untimed_ == 0) start_ = Clock::now();
    }
    Sample(const Sample&) = delete;
    ~Sample() {
      if (start_ == Clock::time_point()) return;
      const Clock::duration took = Clock::now() - start_;
      meter_.ticks_.fetch_add(took.count() * stride_, std::memory_order_relaxed);
      untimed_ = stride_ = took < std::chrono::microseconds(20) ? 32 : 1;
    }

   private:
    static inline thread_local int64_t stride_ = 1;
    static inline thread_local int64_t untimed_ = 1;
    WriterMeter& meter_;
    Clock::time_point start_;
  };

  Seconds total() const { return Clock::duration(ticks_.load(std::memory_order_relaxed)); }

 private:
  std::atomic<Clock::rep> ticks_ = 0;
};

}  // namespace kaiso::storage
