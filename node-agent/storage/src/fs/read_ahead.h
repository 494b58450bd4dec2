#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/units.h"
#include "tier/stored_file.h"

namespace kaiso::storage {

// Wraps one scan on this thread. RocksDB reads two single blocks before it begins to read ahead, and never does so in
// reverse. The engine knows how far the scan is likely to go, so that much of a slow table is read at once.
// Past that guess, each read is twice as long as the one before.
class ReadAhead {
 public:
  ReadAhead(uint64_t expected_bytes, bool reverse) : expected_bytes_(expected_bytes), reverse_(reverse) {
    current_ = this;
  }
  ReadAhead(const ReadAhead&) = delete;
  ~ReadAhead() { current_ = nullptr; }

  static ReadAhead* Current() { return current_; }

  void NoteVisited(uint64_t bytes) { expected_bytes_ = SubtractOrZero(expected_bytes_, bytes); }
  // Then it reads nothing more.
  bool failed() const { return failed_; }

  // False unless the last Fetch read all of these bytes.
  bool Serve(const std::shared_ptr<Copy>& copy, uint64_t offset, std::span<char> block) const;
  // Reads the block and what the scan will want after it, and returns how many bytes that was. It returns 0 if the
  // block alone will do, or if the read fails: the block's own read then meets the error, or avoids it.
  uint64_t Fetch(const std::shared_ptr<Copy>& copy, uint64_t table_bytes, uint64_t offset, size_t block_bytes);

 private:
  static inline thread_local ReadAhead* current_ = nullptr;

  uint64_t expected_bytes_;
  const bool reverse_;
  bool failed_ = false;
  int fetches_ = 0;
  int overruns_ = 0;  // The fetches past the guess.
  std::shared_ptr<Copy> copy_;
  uint64_t offset_ = 0;
  uint64_t size_ = 0;
  std::unique_ptr<char[]> bytes_;  // NOLINT(modernize-avoid-c-arrays): a vector would be zeroed first.
};

}  // namespace kaiso::storage
