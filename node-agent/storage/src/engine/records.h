#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/status.h"

namespace kaiso::storage {

// An instance holds two ordered maps, which one write changes atomically. The third is an engine's own.
enum class KeySpace : uint8_t { kData, kState, kFiles };

// What a reader needs of a value. It may get more.
enum class Parts : uint8_t { kWhole, kHeader };

// Times are Unix milliseconds.
struct ValueHeader {
  uint64_t version = 0;
  int64_t written_at_ms = 0;
  int64_t expires_at_ms = 0;  // 0 means never.

  bool operator==(const ValueHeader&) const = default;
};

struct Key {
  KeySpace space = KeySpace::kData;
  std::string_view bytes;
};

struct Value {
  ValueHeader header;
  std::string_view bytes;
};

struct Write {
  enum class Kind : uint8_t { kPut, kDelete, kDeleteRange };

  Kind kind = Kind::kPut;
  Key key;
  Value value;  // For a range, its bytes are the end; empty means no end.
};

inline size_t CountData(std::span<const Write> writes) {
  return std::ranges::count(writes, KeySpace::kData, [](const Write& write) { return write.key.space; });
}

// InvalidArgument unless Engine::Ingest takes them.
inline Status CheckIngestion(std::span<const Write> writes) {
  if (!writes.empty() && std::ranges::count(writes, Write::Kind::kDeleteRange, &Write::kind) == 0) return Status::OK();
  return Status::InvalidArgument("an ingestion takes one or more puts and deletes");
}

struct Range {
  KeySpace space = KeySpace::kData;
  std::string_view start;
  std::string_view end;  // Exclusive; empty means no end.
  bool reverse = false;
  Parts parts = Parts::kWhole;
  // Where the reader will stop at the latest, so that nothing is fetched in vain.
  size_t most_entries = SIZE_MAX;
  size_t most_bytes = SIZE_MAX;
};

}  // namespace kaiso::storage
