#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Which chunks of a vlog instance to rewrite. It does no I/O.
namespace kaiso::storage {

struct ChunkView {
  uint32_t number = 0;
  uint64_t bytes = 0;
  uint64_t live_bytes = 0;  // At most.
};

struct CollectionInput {
  std::vector<ChunkView> chunks;
  uint64_t chunk_bytes = 0;     // The size to aim for.
  uint64_t doubtful_bytes = 0;  // Of the live ones, so many may have died since they were counted.
  bool pressed = false;         // Their devices are nearly full.
};

// Whether it is time to count the live bytes again, which costs a scan of the index.
bool NeedsCensus(const CollectionInput& input);

// The emptiest chunks, with about one chunk's worth of live bytes. None unless that is due.
std::vector<uint32_t> ChooseVictims(const CollectionInput& input);

}  // namespace kaiso::storage
