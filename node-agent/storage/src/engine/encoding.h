#pragma once

#include <rocksdb/options.h>

#include <array>
#include <bit>
#include <cstring>
#include <format>
#include <string>
#include <string_view>

#include "base/status.h"
#include "engine/records.h"

// A stored key is one byte for its space, then the key. A stored value is one byte for its
// format, the three fields of ValueHeader in little-endian order, then the value.
namespace kaiso::storage {

inline constexpr uint8_t kValueFormat = 1;
using StoredHeader = std::array<char, 1 + sizeof(ValueHeader)>;
static_assert(sizeof(ValueHeader) == 24 && std::endian::native == std::endian::little);

constexpr char PrefixOf(KeySpace space) { return "dsv"[static_cast<size_t>(space)]; }

inline void EncodeKey(const Key& key, std::string* stored) { stored->assign(1, PrefixOf(key.space)).append(key.bytes); }

inline void EncodeRangeEnd(const Key& end, std::string* stored) {
  EncodeKey(end, stored);
  if (end.bytes.empty()) ++stored->front();
}

class StoredRange {
 public:
  explicit StoredRange(const Range& range) {
    EncodeKey({range.space, range.start}, &start);
    EncodeRangeEnd({range.space, range.end}, &end);
    lower_ = start;
    upper_ = end;
  }
  StoredRange(const StoredRange&) = delete;

  // For an iterator, which this must outlive.
  rocksdb::ReadOptions Bounds() const {
    rocksdb::ReadOptions options;
    options.iterate_lower_bound = &lower_;
    options.iterate_upper_bound = &upper_;
    return options;
  }

  std::string start;
  std::string end;

 private:
  rocksdb::Slice lower_;
  rocksdb::Slice upper_;
};

inline StoredHeader EncodeHeader(const ValueHeader& header) {
  StoredHeader stored{kValueFormat};
  std::memcpy(&stored[1], &header, sizeof header);
  return stored;
}

inline Status DecodeValue(std::string_view stored, Value* value) {
  if (!stored.empty() && static_cast<uint8_t>(stored[0]) > kValueFormat) {
    return Status::NotSupported(
        std::format("a value has format {}, and this version of Kaiso reads up to {}: run a newer one",
                    static_cast<uint8_t>(stored[0]), kValueFormat));
  }
  if (stored.size() < sizeof(StoredHeader) || stored[0] != kValueFormat)
    return Status::Corruption("a value has no header");
  std::memcpy(&value->header, &stored[1], sizeof value->header);
  value->bytes = stored.substr(sizeof(StoredHeader));
  return Status::OK();
}

}  // namespace kaiso::storage
