#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "tier/block_index.h"
#include "tier/stored_file.h"

// A segment is a file of cached blocks: their bytes, a record for each, and a footer.
namespace kaiso::storage {

inline constexpr std::string_view kSegmentSuffix = ".blocks";

struct BlockRecord {
  uint64_t owner = 0;
  uint32_t offset = 0;
  uint32_t position = 0;
  uint32_t size = 0;
  uint32_t checksum = 0;

  CachedBlock In(Slot slot) const { return {offset, position, checksum, static_cast<uint16_t>(size), slot}; }
};

// Corruption if the segment is torn or damaged, and NotSupported if it is of a newer format.
Status ReadRecords(const Reader& segment, uint64_t size, std::vector<BlockRecord>* records);

// What a segment of this size and these blocks counts for against the budget.
uint64_t SegmentWeight(uint64_t size, const std::vector<BlockRecord>& records);

// A segment that is still being filled in memory. Threading: one thread at a time, beside readers of `copy`.
class SegmentDraft {
 public:
  SegmentDraft(Device& device, Slot its_slot, uint64_t its_serial, size_t capacity);

  bool Fits(size_t block_bytes) const;
  CachedBlock Append(uint64_t owner, uint64_t offset, std::string_view bytes, uint32_t checksum);
  // The whole file. No block may be added after this.
  std::string_view Finish();
  uint64_t weight() const;
  size_t capacity() const { return capacity_; }

  const Slot slot;
  const uint64_t serial;
  // Serves its blocks from memory, and has no charge.
  const std::shared_ptr<Copy> copy;

 private:
  size_t FileBytes() const;

  const size_t capacity_;
  char* data_ = nullptr;  // The copy's reader owns it.
  size_t used_ = 0;
  uint64_t least_weight_ = 0;
  std::vector<BlockRecord> records_;
};

}  // namespace kaiso::storage
