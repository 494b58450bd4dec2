#include "driver/batch_read.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/aligned_buffer.h"

namespace kaiso::storage {

bool ReadBatch(std::span<BatchedRead> reads) {
  if (reads.size() == 1) {
    reads[0].status = reads[0].reader->Read(reads[0].offset, reads[0].buffer);
    return true;
  }
  size_t bounce_bytes = 0;
  for (const BatchedRead& read : reads) bounce_bytes += RoundUp(read.buffer.size(), kPageBytes) + kPageBytes;
  // Only small buffers are kept, since a host may read from hundreds of threads.
  thread_local AlignedBuffer kept;
  AlignedBuffer large;
  std::span<char> bounce = (bounce_bytes <= 256 * kKiB ? kept : large).Get(bounce_bytes);

  System* system = nullptr;
  std::vector<RawRead> raw;
  std::vector<BatchedRead*> owners;
  std::map<ReadQueue*, std::vector<BatchedRead*>> queued;
  raw.reserve(reads.size());
  owners.reserve(reads.size());
  for (BatchedRead& read : reads) {
    if (ReadQueue* queue = read.reader->queue()) {
      queued[queue].push_back(&read);
      continue;
    }
    const auto descriptor = read.reader->descriptor();
    if (!descriptor) {
      read.status = read.reader->Read(read.offset, read.buffer);
      continue;
    }
    system = descriptor->system;
    const uint64_t skipped = read.offset % descriptor->alignment;
    const size_t size = RoundUp(skipped + read.buffer.size(), descriptor->alignment);
    raw.push_back({descriptor->fd, read.offset - skipped, bounce.first(size)});
    owners.push_back(&read);
    bounce = bounce.subspan(RoundUp(size, kPageBytes));
  }
  for (const auto& [queue, its_reads] : queued) queue->Read(its_reads);
  if (system == nullptr) return true;

  system->ReadMany(raw);
  for (size_t i = 0; i < raw.size(); ++i) {
    BatchedRead& read = *owners[i];
    const uint64_t skipped = read.offset - raw[i].offset;
    if (raw[i].got >= skipped + read.buffer.size()) {
      std::ranges::copy(raw[i].buffer.subspan(skipped, read.buffer.size()), read.buffer.begin());
      read.status = Status::OK();
    } else {
      read.status = read.reader->Read(read.offset, read.buffer);  // Which also names the cause.
    }
  }
  return std::ranges::any_of(raw, [](const RawRead& read) { return read.got > 0; });
}

}  // namespace kaiso::storage
