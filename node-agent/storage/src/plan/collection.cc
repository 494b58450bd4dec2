#include "plan/collection.h"

#include <algorithm>

#include "base/units.h"

namespace kaiso::storage {
namespace {

// With room to spare, this share of the chunks' bytes may be garbage.
constexpr double kMostGarbageShare = 0.4;
// Without it, a freed byte may cost this share's worth of copying: nine bytes.
constexpr double kMostLiveShare = 0.9;
// A chunk that is all but dead is worth freeing at any time.
constexpr double kNegligibleLiveShare = 0.05;
constexpr uint64_t kCensusesPerTurnover = 12;
constexpr uint64_t kSmallChunksPerChunk = 4;
constexpr size_t kMostSmallChunks = 8;

struct Totals {
  uint64_t bytes = 0;
  uint64_t garbage = 0;
};

Totals TotalsOf(std::span<const ChunkView> chunks) {
  Totals totals;
  for (const ChunkView& chunk : chunks) {
    totals.bytes += chunk.bytes;
    totals.garbage += SubtractOrZero(chunk.bytes, chunk.live_bytes);
  }
  return totals;
}

double LiveShare(const ChunkView& chunk) {
  return static_cast<double>(chunk.live_bytes) / static_cast<double>(std::max<uint64_t>(chunk.bytes, 1));
}

}  // namespace

bool NeedsCensus(const CollectionInput& input) {
  const Totals totals = TotalsOf(input.chunks);
  if (totals.bytes == 0 || input.doubtful_bytes <= totals.bytes / kCensusesPerTurnover) return false;
  return input.pressed || totals.garbage + input.doubtful_bytes > ShareOf(totals.bytes, kMostGarbageShare);
}

std::vector<uint32_t> ChooseVictims(const CollectionInput& input) {
  const Totals totals = TotalsOf(input.chunks);
  const bool due = input.pressed || totals.garbage > ShareOf(totals.bytes, kMostGarbageShare);
  std::vector<ChunkView> chunks = input.chunks;
  std::erase_if(chunks,
                [&](const ChunkView& c) { return LiveShare(c) > (due ? kMostLiveShare : kNegligibleLiveShare); });
  std::ranges::sort(chunks, {}, LiveShare);
  if (chunks.empty()) {
    chunks = input.chunks;
    std::erase_if(chunks, [&](const ChunkView& c) { return c.bytes >= input.chunk_bytes / kSmallChunksPerChunk; });
    if (chunks.size() < kMostSmallChunks) return {};
  }
  std::vector<uint32_t> victims;
  uint64_t live_bytes = 0;
  for (const ChunkView& chunk : chunks) {
    // Those with nothing to keep go by themselves, since they need no room.
    if (live_bytes >= input.chunk_bytes || (chunks.front().live_bytes == 0 && chunk.live_bytes > 0)) break;
    victims.push_back(chunk.number);
    live_bytes += chunk.live_bytes;
  }
  return victims;
}

}  // namespace kaiso::storage
