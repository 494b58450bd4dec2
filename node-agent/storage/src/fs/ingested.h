#pragma once

#include <format>
#include <optional>
#include <string>
#include <string_view>

// A table that is written for ingestion has a name of this kind until RocksDB links it under one
// of its own. The name tells the file system its level, and tells start-up to remove it.
namespace kaiso::storage {

inline constexpr std::string_view kIngestPrefix = "ingest-L";

inline std::string IngestName(int level, char space) { return std::format("{}{}-{}.sst", kIngestPrefix, level, space); }

// Empty for any other name.
inline std::optional<int> IngestLevel(std::string_view name) {
  if (!name.starts_with(kIngestPrefix) || !name.ends_with(".sst")) return std::nullopt;
  return name[kIngestPrefix.size()] - '0';
}

}  // namespace kaiso::storage
