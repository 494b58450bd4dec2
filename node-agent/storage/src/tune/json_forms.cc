#include "tune/json_forms.h"

namespace kaiso::storage {
namespace {

constexpr size_t kMaxProfilePoints = 64;
constexpr size_t kMaxKeyspaceSchemes = 4096;
constexpr uint64_t kLeastMigrationRate = 64 * kKiB;

constexpr auto kSwitches = std::to_array<std::pair<const char*, bool Scheme::*>>({
    {"blockCache", &Scheme::block_cache},
    {"cacheIndexes", &Scheme::cache_indexes},
    {"keepHeat", &Scheme::keep_heat},
    {"informedCompaction", &Scheme::informed_compaction},
    {"reverseCompaction", &Scheme::reverse_compaction},
    {"deferredCompaction", &Scheme::deferred_compaction},
    {"stagingCompaction", &Scheme::staging_compaction},
});

Status Refuse(const std::string& problem) { return Status::InvalidArgument("the scheme " + problem); }

Status FindTier(const std::vector<TierConfig>& tiers, const std::string& name, TierIndex* index) {
  *index = std::ranges::find(tiers, name, &TierConfig::name) - tiers.begin();
  return *index < tiers.size() ? Status::OK() : Refuse(std::format("names tier \"{}\", which this node lacks", name));
}

Status FindDataTier(const std::vector<TierConfig>& tiers, const std::string& name, TierIndex* index) {
  KAISO_RETURN_IF_ERROR(FindTier(tiers, name, index));
  if (tiers[*index].role == TierRole::kData) return Status::OK();
  return Refuse(std::format("puts data on tier \"{}\", which only holds cached copies", name));
}

// Protobuf cannot tell a zero from an absent field.
template <typename Number>
void SetUnlessZero(const Json& json, const char* name, Number* value) {
  if (const auto given = NumberAt<Number>(json, name); given != 0) *value = given;
}

Status ParseTierScheme(const Json& json, TierScheme* tier) {
  SetUnlessZero(json, "cacheBytes", &tier->cache_bytes);
  SetUnlessZero(json, "blockWriteBytesPerSecond", &tier->block_write_bytes_per_second);
  SetUnlessZero(json, "writerLimit", &tier->writer_limit);
  SetUnlessZero(json, "migrateBelowFree", &tier->migrate_below_free);
  tier->force_below_free = std::min(tier->force_below_free, tier->migrate_below_free);
  SetUnlessZero(json, "forceBelowFree", &tier->force_below_free);
  if (tier->force_below_free > 0 && tier->force_below_free <= tier->migrate_below_free &&
      tier->migrate_below_free < 1) {
    return Status::OK();
  }
  return Refuse("needs free-space marks between 0 and 1, with the forcing one no higher than the other");
}

// These two serve a Scheme and a KeyspaceScheme.
template <typename Placement>
Status ParseLevels(const Json& levels, const std::vector<TierConfig>& tiers, Placement* placement) {
  if (levels.size() != kLevels) return Refuse(std::format("has {} levels, and needs {}", levels.size(), kLevels));
  for (int level = 0; level < kLevels; ++level) {
    KAISO_RETURN_IF_ERROR(FindDataTier(tiers, levels[level].value("tier", ""), &placement->level_tiers[level]));
    KAISO_RETURN_IF_ERROR(ParseChoice(kCompressionNames, levels[level].value("compression", ""),
                                      "the scheme's compression", &placement->compression[level]));
  }
  return Status::OK();
}

template <typename Placement>
Json LevelsJson(const Placement& placement, const std::vector<TierConfig>& tiers) {
  Json json;
  for (int level = 0; level < kLevels; ++level) {
    json.push_back({{"tier", tiers[placement.level_tiers[level]].name},
                    {"compression", kCompressionNames[static_cast<size_t>(placement.compression[level])]}});
  }
  return json;
}

Status ParseKeyspaceScheme(const Json& json, const std::vector<TierConfig>& tiers, KeyspaceScheme* keyspace) {
  const Json levels = ArrayAt(json, "levels");
  keyspace->has_levels = !levels.empty();
  if (keyspace->has_levels) KAISO_RETURN_IF_ERROR(ParseLevels(levels, tiers, keyspace));
  for (const Json& entry : ArrayAt(json, "shares")) {
    TierIndex tier = 0;
    KAISO_RETURN_IF_ERROR(FindTier(tiers, entry.value("tier", ""), &tier));
    TierShare share{NumberAt<uint64_t>(entry, "minBytes"), NumberAt<uint64_t>(entry, "maxBytes", UINT64_MAX)};
    if (share.min_bytes > share.max_bytes) return Refuse("has a share whose least size is above its greatest");
    const auto slower = std::span(tiers).subspan(tier + 1);
    if (tiers[tier].role == TierRole::kData && std::ranges::count(slower, TierRole::kData, &TierConfig::role) == 0) {
      share.max_bytes = UINT64_MAX;
    }
    keyspace->shares[tier] = share;
  }
  return Status::OK();
}

Json KeyspaceSchemeJson(KeyspaceId id, const KeyspaceScheme& keyspace, const std::vector<TierConfig>& tiers) {
  Json json = {{"keyspaceId", id}};
  if (keyspace.has_levels) json["levels"] = LevelsJson(keyspace, tiers);
  for (const auto& [tier, share] : keyspace.shares) {
    json["shares"].push_back({{"tier", tiers[tier].name}, {"minBytes", share.min_bytes}});
    if (share.max_bytes != UINT64_MAX) json["shares"].back()["maxBytes"] = share.max_bytes;
  }
  return json;
}

// What a Workload and a KeyspaceWorkload have in common.
template <typename Load>
Json LoadJson(const Load& load) {
  Json json = {{"readsPerSecond", load.reads_per_second}, {"writesPerSecond", load.writes_per_second}};
  for (const LevelWorkload& level : load.levels) {
    json["levels"].push_back({{"bytes", level.bytes},
                              {"writers", level.writers},
                              {"writtenBytesPerSecond", level.written_bytes_per_second},
                              {"readsPerSecond", level.reads_per_second},
                              {"readShares", level.read_shares},
                              {"blockShares", level.block_shares}});
  }
  return json;
}

Status ParsePoints(const Json& json, std::vector<ProfilePoint>* points) {
  for (const Json& entry : json) {
    const ProfilePoint point{NumberAt<uint32_t>(entry, "concurrency"), NumberAt<double>(entry, "opsPerSecond"),
                             NumberAt<double>(entry, "meanLatencyMicros"), NumberAt<double>(entry, "p99LatencyMicros")};
    const uint32_t before = points->empty() ? 0 : points->back().concurrency;
    if (point.concurrency <= before || point.ops_per_second <= 0 || points->size() == kMaxProfilePoints) {
      return Status::InvalidArgument(
          std::format("a profile needs at most {} points, in rising order of concurrency, with opsPerSecond above 0",
                      kMaxProfilePoints));
    }
    points->push_back(point);
  }
  return Status::OK();
}

Json PointsJson(const std::vector<ProfilePoint>& points) {
  Json json = Json::array();
  for (const ProfilePoint& point : points) {
    json.push_back({{"concurrency", point.concurrency},
                    {"opsPerSecond", point.ops_per_second},
                    {"meanLatencyMicros", point.mean_latency_micros},
                    {"p99LatencyMicros", point.p99_latency_micros}});
  }
  return json;
}

}  // namespace

Status ParseScheme(const Json& json, const std::vector<TierConfig>& tiers, Scheme* scheme) {
  *scheme = {.version = NumberAt<uint64_t>(json, "version"), .reason = json.value("reason", "")};
  KAISO_RETURN_IF_ERROR(FindDataTier(tiers, json.value("logTier", ""), &scheme->log_tier));
  KAISO_RETURN_IF_ERROR(ParseLevels(ArrayAt(json, "levels"), tiers, scheme));
  const Json keyspaces = ArrayAt(json, "keyspaces");
  if (keyspaces.size() > kMaxKeyspaceSchemes) {
    return Refuse(std::format("names {} keyspaces; the limit is {}", keyspaces.size(), kMaxKeyspaceSchemes));
  }
  for (const Json& keyspace : keyspaces) {
    const auto [added, is_new] = scheme->keyspaces.try_emplace(NumberAt<KeyspaceId>(keyspace, "keyspaceId"));
    if (!is_new) return Refuse(std::format("names keyspace {} twice", added->first));
    KAISO_RETURN_IF_ERROR(ParseKeyspaceScheme(keyspace, tiers, &added->second));
  }
  scheme->tiers.resize(tiers.size());
  for (const Json& tier : ArrayAt(json, "tiers")) {
    TierIndex index = 0;
    KAISO_RETURN_IF_ERROR(FindTier(tiers, tier.value("name", ""), &index));
    KAISO_RETURN_IF_ERROR(ParseTierScheme(tier, &scheme->tiers[index]));
  }
  SetUnlessZero(json, "migrationBytesPerSecond", &scheme->migration_bytes_per_second);
  for (const auto& [name, on] : kSwitches) scheme->*on = json.value(name, false);
  SetUnlessZero(json, "overflowBytes", &scheme->overflow_bytes);
  SetUnlessZero(json, "cacheHitTarget", &scheme->cache_hit_target);
  if (scheme->migration_bytes_per_second < kLeastMigrationRate)
    return Refuse("needs a migration rate of at least 64 KiB");
  if (scheme->cache_hit_target < 0 || scheme->cache_hit_target > 1) return Refuse("needs a hit target of 0 to 1");
  return Status::OK();
}

Json SchemeJson(const Scheme& scheme, const std::vector<TierConfig>& tiers) {
  Json json = {{"version", scheme.version},
               {"logTier", tiers[scheme.log_tier].name},
               {"migrationBytesPerSecond", scheme.migration_bytes_per_second},
               {"cacheHitTarget", scheme.cache_hit_target},
               {"overflowBytes", scheme.overflow_bytes},
               {"levels", LevelsJson(scheme, tiers)},
               {"reason", scheme.reason}};
  for (const auto& [name, on] : kSwitches) json[name] = scheme.*on;
  for (const auto& [id, keyspace] : scheme.keyspaces)
    json["keyspaces"].push_back(KeyspaceSchemeJson(id, keyspace, tiers));
  for (TierIndex index = 0; index < tiers.size(); ++index) {
    const TierScheme& tier = scheme.tiers[index];
    json["tiers"].push_back({{"name", tiers[index].name},
                             {"cacheBytes", tier.cache_bytes},
                             {"blockWriteBytesPerSecond", tier.block_write_bytes_per_second},
                             {"writerLimit", tier.writer_limit},
                             {"migrateBelowFree", tier.migrate_below_free},
                             {"forceBelowFree", tier.force_below_free}});
  }
  return json;
}

Status ParseProfile(const Json& json, DeviceProfile* profile) {
  *profile = {.source = json.value("source", ""),
              .measured_unix_seconds = NumberAt<int64_t>(json, "measuredUnixSeconds"),
              .read_bytes = NumberAt<uint32_t>(json, "readBytes"),
              .write_bytes = NumberAt<uint32_t>(json, "writeBytes"),
              .stream_read_bytes_per_second = NumberAt<double>(json, "streamReadBytesPerSecond"),
              .stream_write_bytes_per_second = NumberAt<double>(json, "streamWriteBytesPerSecond"),
              .write_speed_beside_reads = NumberAt<double>(json, "writeSpeedBesideReads")};
  if (std::min({profile->stream_read_bytes_per_second, profile->stream_write_bytes_per_second,
                profile->write_speed_beside_reads}) < 0 ||
      profile->write_speed_beside_reads > 1) {
    return Status::InvalidArgument("a profile needs stream rates of 0 or more, and a writeSpeedBesideReads of 0 to 1");
  }
  KAISO_RETURN_IF_ERROR(ParsePoints(ArrayAt(json, "reads"), &profile->reads));
  return ParsePoints(ArrayAt(json, "writes"), &profile->writes);
}

Json ProfileJson(const DeviceProfile& profile) {
  return {{"source", profile.source},
          {"measuredUnixSeconds", profile.measured_unix_seconds},
          {"reads", PointsJson(profile.reads)},
          {"writes", PointsJson(profile.writes)},
          {"readBytes", profile.read_bytes},
          {"writeBytes", profile.write_bytes},
          {"streamReadBytesPerSecond", profile.stream_read_bytes_per_second},
          {"streamWriteBytesPerSecond", profile.stream_write_bytes_per_second},
          {"writeSpeedBesideReads", profile.write_speed_beside_reads}};
}

Json WorkloadJson(const Workload& workload) {
  Json json = LoadJson(workload);
  json.update({{"logWriters", workload.log_writers},
               {"readers", workload.readers},
               {"callers", workload.callers},
               {"busyCores", workload.busy_cores},
               {"logBytesPerSecond", workload.log_bytes_per_second},
               {"logAppendsPerSecond", workload.log_appends_per_second}});
  for (const KeyspaceWorkload& keyspace : workload.keyspaces) {
    json["keyspaces"]
        .emplace_back(LoadJson(keyspace))
        .update({{"keyspaceId", keyspace.id},
                 {"logicalBytes", keyspace.logical_bytes},
                 {"tableBytes", keyspace.table_bytes},
                 {"cacheBytes", keyspace.cache_bytes},
                 {"rangeHeat", keyspace.range_heat}});
  }
  return json;
}

}  // namespace kaiso::storage
