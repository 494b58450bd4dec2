#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"

// What the vlog engine stores. docs/vlog.md lays it out. Numbers are little-endian.
namespace kaiso::storage {

// All of the file kVlogMarker. It names the format of the index's entries too.
inline constexpr std::string_view kMarkerContents = "kaiso vlog 1\n";
// The start of each buffer and chunk, which records follow.
inline constexpr std::string_view kValueFileHeader = "kaiso values 01\n";

// A smaller value stays in the index. So no two records start within this many bytes.
inline constexpr size_t kLeastLoggedValue = 128;

// Where a record lies.
struct Place {
  uint32_t file = 0;
  uint32_t offset = 0;
  uint32_t size = 0;

  uint64_t end() const { return uint64_t{offset} + size; }
  bool operator==(const Place&) const = default;
};

// What the index holds for a key, after the header that both engines store.
struct IndexEntry {
  std::optional<Place> place;
  std::string_view value;  // If it has no place.
};

std::string EncodeEntry(const IndexEntry& entry);
Status DecodeEntry(std::string_view stored, IndexEntry* entry);

struct Record {
  std::string_view key;
  std::string_view value;
  std::string_view whole;
};

size_t RecordBytes(std::string_view key, std::string_view value);
void AppendRecord(std::string_view key, std::string_view value, std::string* records);
// The record that starts these bytes. Empty if it is cut short or fails its checksum.
std::optional<Record> ParseRecord(std::string_view bytes);

}  // namespace kaiso::storage
