#pragma once

#include <charconv>
#include <cstdint>
#include <format>
#include <optional>
#include <string>
#include <string_view>

#include "driver/driver.h"
#include "tier/space.h"

// What a file's name says about it.
namespace kaiso::storage {

enum class EngineKind : uint8_t { kLsm, kVlog };

// The vlog engine's own files. The others have RocksDB's names.
inline constexpr std::string_view kBufferSuffix = ".buffer";
inline constexpr std::string_view kChunkSuffix = ".chunk";
inline constexpr std::string_view kVlogMarker = "VLOG";

constexpr bool IsBuffer(std::string_view name) { return name.ends_with(kBufferSuffix); }
constexpr bool IsChunk(std::string_view name) { return name.ends_with(kChunkSuffix); }

// The name of a buffer or a chunk: "<number>-<ID in hex><suffix>".
struct ValueFileName {
  uint32_t number = 0;  // What the instance's index calls it.
  uint64_t id = 0;      // Random. It names the contents in caches, since numbers repeat.
  bool is_chunk = false;

  std::string Text() const {
    return std::format("{:06}-{:016x}{}", number, id, is_chunk ? kChunkSuffix : kBufferSuffix);
  }
};

inline std::optional<ValueFileName> ParseValueFileName(std::string_view text) {
  const size_t dash = text.find('-');
  if (dash == std::string_view::npos) return std::nullopt;
  ValueFileName name{.is_chunk = IsChunk(text)};
  std::from_chars(text.begin(), text.begin() + dash, name.number);
  std::from_chars(text.begin() + dash + 1, text.end(), name.id, 16);
  return name.Text() == text ? std::optional(name) : std::nullopt;
}

constexpr FileKind KindOf(std::string_view name) {
  if (name.ends_with(".sst") || name.ends_with(".blob") || name.ends_with(".ldb") || IsChunk(name))
    return FileKind::kTable;
  const bool grows = name.ends_with(".log") || name.starts_with("MANIFEST-") || IsBuffer(name);
  return grows ? FileKind::kLog : FileKind::kMetadata;
}

constexpr Use UseOf(std::string_view name) {
  if (KindOf(name) == FileKind::kTable) return Use::kTable;
  if (IsBuffer(name)) return Use::kFlush;  // It must leave the commit log its room.
  return name.ends_with(".log") ? Use::kLog : Use::kMetadata;
}

}  // namespace kaiso::storage
