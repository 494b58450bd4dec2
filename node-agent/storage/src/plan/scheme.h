#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/units.h"

namespace kaiso::storage {

inline constexpr int kLevels = 7;
inline constexpr int kLastLevel = kLevels - 1;
// The level of a table whose instance has not been opened yet.
inline constexpr int kUnknownLevel = -1;

inline constexpr size_t kMaxTiers = 8;
// A position in the node's tiers, which are listed fastest first.
using TierIndex = size_t;

// 0 stands for none.
using KeyspaceId = uint64_t;

enum class TierRole : uint8_t { kData, kCache };
enum class Compression : uint8_t { kNone, kLz4, kZstd };

// These mirror the messages of the same names in storage.proto, which explains the fields.

struct TierScheme {
  uint64_t cache_bytes = 0;
  uint32_t writer_limit = 0;
  double migrate_below_free = 0.05;
  double force_below_free = 0.02;
  uint64_t block_write_bytes_per_second = 0;

  bool operator==(const TierScheme&) const = default;
};

struct TierShare {
  uint64_t min_bytes = 0;
  uint64_t max_bytes = UINT64_MAX;

  bool operator==(const TierShare&) const = default;
};

struct KeyspaceScheme {
  bool has_levels = false;
  std::array<TierIndex, kLevels> level_tiers{};
  std::array<Compression, kLevels> compression{};
  std::map<TierIndex, TierShare> shares;  // The last data tier's has no greatest size.

  bool operator==(const KeyspaceScheme&) const = default;
};

struct Scheme {
  uint64_t version = 0;
  TierIndex log_tier = 0;
  std::array<TierIndex, kLevels> level_tiers{};
  std::array<Compression, kLevels> compression{};
  std::vector<TierScheme> tiers;  // One for each of the node's tiers.
  uint64_t migration_bytes_per_second = 256 * kMiB;
  double cache_hit_target = 0.99;
  std::string reason;
  std::map<KeyspaceId, KeyspaceScheme> keyspaces;
  bool block_cache = false;
  bool cache_indexes = false;
  bool keep_heat = false;
  bool informed_compaction = false;
  bool reverse_compaction = false;
  bool deferred_compaction = false;
  bool staging_compaction = false;
  uint64_t overflow_bytes = 0;

  TierIndex TierOf(KeyspaceId keyspace, int level) const {
    const auto own = keyspaces.find(keyspace);
    return own != keyspaces.end() && own->second.has_levels ? own->second.level_tiers[level] : level_tiers[level];
  }

  const std::array<Compression, kLevels>& CompressionOf(KeyspaceId keyspace) const {
    const auto own = keyspaces.find(keyspace);
    return own != keyspaces.end() && own->second.has_levels ? own->second.compression : compression;
  }

  TierShare ShareOn(TierIndex tier, KeyspaceId keyspace) const {
    const auto own = keyspaces.find(keyspace);
    if (own == keyspaces.end()) return {};
    const auto share = own->second.shares.find(tier);
    return share == own->second.shares.end() ? TierShare() : share->second;
  }

  bool operator==(const Scheme&) const = default;
};

}  // namespace kaiso::storage
