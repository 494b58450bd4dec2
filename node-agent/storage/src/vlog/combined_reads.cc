#include "vlog/combined_reads.h"

#include <algorithm>
#include <vector>

namespace kaiso::storage {
namespace {

// So many batches may be inside a device. Callers who come meanwhile make up the next.
constexpr size_t kBatchesAtOnce = 4;
constexpr size_t kMostCallersInBatch = 32;
// A caller with more reads than this has a batch of its own.
constexpr size_t kMostCombinedReads = 8;

}  // namespace

void CombinedReads::Fetch(std::span<WantedBlock* const> blocks) {
  Arena<256> arena;
  std::pmr::vector<BatchedRead> reads(arena.get());
  for (WantedBlock* block : blocks) {
    block->bytes.resize(block->size);
    reads.push_back({block->copy->reader.get(), block->offset, block->bytes, Status::Aborted()});
  }
  const Device& device = blocks.front()->copy->device;
  const auto fits = [&](const WantedBlock* b) { return &b->copy->device == &device && b->copy->reader->descriptor(); };
  const bool combine = combining_ && blocks.size() <= kMostCombinedReads && std::ranges::all_of(blocks, fits) &&
                       Clock::now() >= batches_fail_until_.load();
  if (Reads own = reads; combine) {
    CombinerOf(device).Run(own, [&](std::span<Reads* const> callers) {
      if (callers.size() == 1) return Submit(own);
      std::vector<BatchedRead> all;
      all.reserve(callers.size());
      for (const Reads* theirs : callers) all.insert(all.end(), theirs->begin(), theirs->end());
      Submit(all);
      auto result = all.begin();
      for (const Reads* theirs : callers) {
        for (BatchedRead& read : *theirs) read.status = result++->status;
      }
    });
  } else {
    Submit(own);
  }
  for (size_t i = 0; i < reads.size(); ++i) {
    if (!reads[i].status.ok()) blocks[i]->bytes.clear();
  }
}

void CombinedReads::Submit(Reads reads) {
  activity_.values.device_reads.fetch_add(reads.size(), std::memory_order_relaxed);
  activity_.values.read_batches.fetch_add(1, std::memory_order_relaxed);
  // Without io_uring, one caller would make all of the reads in turn.
  if (!ReadBatch(reads)) batches_fail_until_ = Clock::now() + std::chrono::minutes(1);
}

Combiner<CombinedReads::Reads>& CombinedReads::CombinerOf(const Device& device) {
  std::scoped_lock lock(mutex_);
  return combiners_.try_emplace(device.index, kBatchesAtOnce, kMostCallersInBatch).first->second;
}

}  // namespace kaiso::storage
