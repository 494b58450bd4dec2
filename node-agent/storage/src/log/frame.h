#pragma once

#include <xxhash.h>

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "base/units.h"

namespace kaiso::storage {

// Frames start on cache lines, so that no header is torn and no line of pmem is written twice.
inline constexpr uint64_t kFrameAlignment = 64;

// Precedes each record. Its seal covers its place and its segment's random salt, so neither a frame
// left from the file's earlier life nor bytes inside a record can pass for a header.
struct FrameHeader {
  uint64_t sequence;  // Counts the log's frames, across segments.
  uint64_t record_bytes;
  uint64_t record_checksum;
  uint64_t seal;

  static FrameHeader For(std::string_view record, uint64_t sequence, uint64_t salt, uint64_t offset) {
    FrameHeader header{sequence, record.size(), XXH3_64bits(record.data(), record.size()), 0};
    header.seal = header.SealAt(salt, offset);
    return header;
  }

  uint64_t SealAt(uint64_t salt, uint64_t offset) const {
    const std::array<uint64_t, 4> sealed{sequence, record_bytes, record_checksum, offset};
    return XXH3_64bits_withSeed(sealed.data(), sizeof(sealed), salt);
  }

  bool Describes(std::string_view record) const { return XXH3_64bits(record.data(), record.size()) == record_checksum; }
  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof(*this)}; }
};
static_assert(std::endian::native == std::endian::little && sizeof(FrameHeader) == 32);

constexpr uint64_t FrameBytes(uint64_t record_bytes) {
  return RoundUp(sizeof(FrameHeader) + record_bytes, kFrameAlignment);
}

}  // namespace kaiso::storage
