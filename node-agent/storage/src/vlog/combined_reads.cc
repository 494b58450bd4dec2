#include "vlog/combined_reads.h"

#include <algorithm>
#include <memory>
#include <vector>

namespace kaiso::storage {
namespace {

// So few callers lose more by waiting for each other than a batch saves.
constexpr size_t kMostLoneCallers = 8;
// So many batches may be inside a device. Callers who come meanwhile make up the next.
constexpr size_t kBatchesAtOnce = 4;
constexpr size_t kMostCallersInBatch = 32;
constexpr size_t kWantedFollowers = 24;
// A caller with more reads than this has a batch of its own.
constexpr size_t kMostCombinedReads = 8;

}  // namespace

CombinedReads::Lane::Lane()
    : combiner({.most_leaders = kBatchesAtOnce,
                .most_requests = kMostCallersInBatch,
                .wanted_followers = kWantedFollowers}) {}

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
  combine ? SubmitWithOthers(LaneOf(device), reads) : Submit(reads);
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

void CombinedReads::SubmitWithOthers(Lane& lane, Reads own) {
  const bool crowded = ++lane.callers > kMostLoneCallers;
  const auto leave = [](Lane* left) { --left->callers; };
  const std::unique_ptr<Lane, decltype(leave)> inside(&lane, leave);
  if (!crowded) return Submit(own);
  lane.combiner.Run(own, [&](std::span<Reads* const> callers) {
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
}

CombinedReads::Lane& CombinedReads::LaneOf(const Device& device) {
  std::scoped_lock lock(mutex_);
  return lanes_[device.index];
}

}  // namespace kaiso::storage
