// Varints, and the packed records of a chunk, as IngestRequest describes them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "kaiso/types.h"

namespace kaiso::internal {

inline void AppendVarint(std::string& out, std::uint64_t number) {
  for (; number >= 0x80; number >>= 7) out.push_back(static_cast<char>(number | 0x80));
  out.push_back(static_cast<char>(number));
}

struct PackedRecord {
  std::string_view routing_key;
  std::string_view value;
};

// The expiry must be the default, a time or never. Any time before 1970 is just as past.
inline void AppendRecord(std::string& records, const PackedRecord& record, std::uint64_t version, Expiry expiry) {
  const std::uint64_t unix_ms = expiry.kind == Expiry::Kind::kAt ? std::max<std::int64_t>(expiry.offset.count(), 1) : 0;
  AppendVarint(records, record.routing_key.size());
  AppendVarint(records, record.value.size());
  AppendVarint(records, version);
  AppendVarint(records, expiry.kind == Expiry::Kind::kDefault ? 0 : unix_ms + 1);
  records.append(record.routing_key).append(record.value);
}

// Takes the first of what AppendRecord wrote.
inline PackedRecord CutRecord(std::string_view& records) {
  std::uint64_t numbers[4] = {};
  for (std::uint64_t& number : numbers) {
    for (unsigned shift = 0, byte = 0x80; byte >= 0x80; shift += 7, records.remove_prefix(1)) {
      byte = static_cast<unsigned char>(records.front());
      number |= std::uint64_t{byte & 0x7f} << shift;
    }
  }
  const PackedRecord first{records.substr(0, numbers[0]), records.substr(numbers[0], numbers[1])};
  records.remove_prefix(numbers[0] + numbers[1]);
  return first;
}

}  // namespace kaiso::internal
