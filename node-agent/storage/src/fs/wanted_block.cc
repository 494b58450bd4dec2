#include "fs/wanted_block.h"

#include <algorithm>
#include <vector>

#include "driver/batch_read.h"

namespace kaiso::storage {

void FetchBlocks(std::span<WantedBlock> blocks, WriterMeter& readers) {
  constexpr size_t kMostBatchedBytes = 64 * kKiB;
  std::vector<BatchedRead> reads;
  std::vector<WantedBlock*> owners;
  int64_t at_once = 0;
  for (WantedBlock& block : blocks) {
    if (block.size > kMostBatchedBytes) continue;
    const Reader* reader = block.copy->reader.get();
    block.bytes.resize(block.size);
    reads.push_back({reader, block.offset, block.bytes});
    owners.push_back(&block);
    at_once += reader->TakesBatches() ? 1 : 0;
  }
  {
    const WriterMeter::Scope timed(readers, std::max<int64_t>(at_once, 1));
    ReadBatch(reads);
  }
  for (size_t i = 0; i < reads.size(); ++i) {
    if (!reads[i].status.ok()) owners[i]->bytes.clear();
  }
}

}  // namespace kaiso::storage
