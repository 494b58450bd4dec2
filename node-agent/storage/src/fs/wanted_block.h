#pragma once

#include <memory>
#include <span>
#include <string>

#include "driver/writer_meter.h"
#include "tier/stored_file.h"

namespace kaiso::storage {

// A block that a read needs from a slow device.
struct WantedBlock {
  std::shared_ptr<Copy> copy;
  uint64_t offset = 0;
  size_t size = 0;
  std::string bytes;  // Empty until someone fetches it.

  bool Holds(const std::shared_ptr<Copy>& of, uint64_t at, size_t count) const {
    return copy == of && offset == at && bytes.size() == count;
  }
};

// Reads them in one batch. One that is too large for a batch, or that fails, stays empty: the read that wanted it then
// goes to the device, and meets any error by itself.
void FetchBlocks(std::span<WantedBlock> blocks, WriterMeter& readers);

}  // namespace kaiso::storage
