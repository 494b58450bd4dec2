#pragma once

#include <charconv>
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <string_view>

// A table that is written for ingestion has a name of this kind until RocksDB links it under one
// of its own. The name tells the file system its level and the size of its load, and tells
// start-up to remove it.
namespace kaiso::storage {

inline constexpr std::string_view kIngestPrefix = "ingest-L";

inline std::string IngestName(int level, char space, uint64_t load_bytes) {
  return std::format("{}{}-{}-{}.sst", kIngestPrefix, level, load_bytes, space);
}

// Empty for any other name.
inline std::optional<int> IngestLevel(std::string_view name) {
  if (!name.starts_with(kIngestPrefix) || !name.ends_with(".sst")) return std::nullopt;
  return name[kIngestPrefix.size()] - '0';
}

// 0 for any other name.
inline uint64_t IngestLoadBytes(std::string_view name) {
  uint64_t bytes = 0;
  if (IngestLevel(name))
    std::from_chars(name.data() + name.find('-', kIngestPrefix.size()) + 1, name.data() + name.size(), bytes);
  return bytes;
}

}  // namespace kaiso::storage
