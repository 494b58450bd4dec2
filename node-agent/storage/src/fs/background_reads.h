#pragma once

#include <cstdint>

namespace kaiso::storage {

// While one exists, this thread's reads of tables add no heat, and count as background work.
class BackgroundReads {
 public:
  // A cached copy would hide damage to a table's home from a check.
  enum class From : uint8_t { kNearest, kHome };

  explicit BackgroundReads(From from) : from_(from) { current_ = this; }
  BackgroundReads(const BackgroundReads&) = delete;
  ~BackgroundReads() { current_ = nullptr; }

  static bool Active() { return current_ != nullptr; }
  static bool FromHome() { return Active() && current_->from_ == From::kHome; }

 private:
  static inline thread_local const BackgroundReads* current_ = nullptr;

  const From from_;
};

}  // namespace kaiso::storage
