#include "fs/read_ahead.h"

#include <algorithm>

namespace kaiso::storage {
namespace {

constexpr uint64_t kLeastBoundBytes = 32 * kKiB;
constexpr uint64_t kMostBytes = 256 * kKiB;
constexpr int kMostDoublings = 16;

// What the device transfers in the time of a seek, so a wrong guess at most doubles the time of a read.
uint64_t BytesPerSeek(const Device& device) {
  const DeviceCosts costs = device.costs();
  const auto bytes = static_cast<uint64_t>(costs.read_seconds * costs.stream_read_bytes_per_second);
  return std::clamp(bytes, kLeastBoundBytes, kMostBytes);
}

uint64_t Doubled(uint64_t bytes, int times) { return bytes << std::min(times, kMostDoublings); }

}  // namespace

bool ReadAhead::Serve(const std::shared_ptr<Copy>& copy, uint64_t offset, std::span<char> block) const {
  if (copy != copy_ || offset < offset_ || offset + block.size() > offset_ + size_) return false;
  std::copy_n(bytes_.get() + (offset - offset_), block.size(), block.begin());
  return true;
}

uint64_t ReadAhead::Fetch(const std::shared_ptr<Copy>& copy, uint64_t table_bytes, uint64_t offset,
                          size_t block_bytes) {
  const uint64_t bound = std::min(Doubled(BytesPerSeek(copy->device), fetches_++), kMostBytes);
  // The scan begins and ends within a block, and a table adds a little to each entry.
  const uint64_t guess = expected_bytes_ >= block_bytes ? expected_bytes_ + 2 * block_bytes
                                                        : Doubled(block_bytes, overruns_++ + (fetches_ > 1 ? 1 : 0));
  const uint64_t wanted = std::min(guess + guess / 16, bound);
  if (failed_ || wanted < 2 * block_bytes) return 0;
  const uint64_t end = reverse_ ? offset + block_bytes : std::min(offset + wanted, table_bytes);
  offset_ = reverse_ ? SubtractOrZero(end, wanted) : offset;
  size_ = end - offset_;
  bytes_ = std::make_unique_for_overwrite<char[]>(size_);  // NOLINT(modernize-avoid-c-arrays)
  failed_ = !copy->reader->Read(offset_, {bytes_.get(), size_}).ok();
  copy_ = failed_ ? nullptr : copy;
  return failed_ ? 0 : size_;
}

}  // namespace kaiso::storage
