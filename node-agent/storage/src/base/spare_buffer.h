#pragma once

#include <array>
#include <mutex>
#include <span>

#include "base/aligned_buffer.h"

namespace kaiso::storage {

// An AlignedBuffer for streaming I/O, of which the process keeps a few between uses. Fresh memory of that size comes
// from the kernel, and faulting it in took a quarter of a compaction's time.
class SpareBuffer {
 public:
  explicit SpareBuffer(size_t size) {
    if (size <= kMostKeptBytes) {
      std::scoped_lock lock(spares().mutex);
      if (spares().count > 0) memory_ = std::move(spares().buffers[--spares().count]);
    }
    bytes_ = memory_.Get(size);
  }
  SpareBuffer(const SpareBuffer&) = delete;

  ~SpareBuffer() {
    if (bytes_.size() > kMostKeptBytes) return;
    std::scoped_lock lock(spares().mutex);
    if (spares().count < spares().buffers.size()) spares().buffers[spares().count++] = std::move(memory_);
  }

  std::span<char> bytes() const { return bytes_; }

 private:
  static constexpr size_t kMostKeptBytes = 2 * kMiB + 64 * kKiB;  // A compaction reads 2 MiB ahead.

  struct Spares {
    std::mutex mutex;
    std::array<AlignedBuffer, 4> buffers;
    size_t count = 0;
  };

  static Spares& spares() {
    static auto* const spares = new Spares;  // Outlives threads that are still running at exit.
    return *spares;
  }

  AlignedBuffer memory_;
  std::span<char> bytes_;
};

}  // namespace kaiso::storage
