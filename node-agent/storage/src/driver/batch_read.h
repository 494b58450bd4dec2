#pragma once

#include <span>

#include "driver/driver.h"

namespace kaiso::storage {

struct BatchedRead {
  const Reader* reader;
  uint64_t offset;
  std::span<char> buffer;
  Status status;
};

// Runs reads of one device together. Threading: any thread.
class ReadQueue {
 public:
  virtual ~ReadQueue() = default;
  // Each read's reader has given this queue.
  virtual void Read(std::span<BatchedRead* const> reads) = 0;
};

// Runs reads of any files together, in one io_uring submission where the readers and
// the kernel allow it, and one by one otherwise. False if a submission delivered nothing.
bool ReadBatch(std::span<BatchedRead> reads);

}  // namespace kaiso::storage
