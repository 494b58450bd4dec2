#include "node/node_config.h"

#include "tune/json_forms.h"

namespace kaiso::storage {
namespace {

Status ParseTier(const Json& json, TierConfig* tier) {
  tier->name = json.value("name", "");
  const std::string where = std::format("tier \"{}\": ", tier->name);
  KAISO_RETURN_IF_ERROR(ParseChoice(kDriverNames, json.value("driver", ""), where + "the driver", &tier->driver));
  KAISO_RETURN_IF_ERROR(ParseChoice(kRoleNames, json.value("role", ""), where + "the role", &tier->role));
  for (const Json& device : ArrayAt(json, "devices")) {
    tier->devices.push_back(
        {device.value("path", ""), NumberAt<uint64_t>(device, "capacityBytes"), device.value("failed", false)});
  }
  tier->allow_volatile = json.value("allowVolatile", false);
  tier->buffered = json.value("buffered", false);
  if (json.contains("profile")) {
    if (const Status parsed = ParseProfile(json["profile"], &tier->profile.emplace()); !parsed.ok()) {
      return Status::InvalidArgument(where + MessageOf(parsed));
    }
    tier->profile->source = "supplied";
  }
  if (json.contains("model"))
    tier->model = {json["model"].value("preset", ""), NumberAt(json["model"], "slowdown", 1.0)};
  return Status::OK();
}

Status ParseEngine(const Json& json, EngineConfig* engine) {
  struct Setting {
    const char* field;
    const char* meaning;
    uint64_t* value;
    uint64_t least;
    uint64_t most;
  };
  uint64_t reclaim_seconds = engine->reclaim_within.count();
  for (const Setting& setting : {
           Setting{"blockCacheBytes", "the block cache's bytes", &engine->block_cache_bytes, 64 * kKiB, 4096 * kGiB},
           Setting{"memtableBudgetBytes", "all memtables' bytes", &engine->memtable_budget_bytes, kMiB, 4096 * kGiB},
           Setting{"backgroundThreads", "the background threads", &engine->background_threads, 1, 256},
           Setting{"memtableBytes", "a memtable's bytes", &engine->memtable_bytes, 64 * kKiB, 4 * kGiB},
           Setting{"tableFileBytes", "a table file's bytes", &engine->table_file_bytes, 16 * kKiB, 4 * kGiB},
           Setting{"baseLevelBytes", "the base level's bytes", &engine->base_level_bytes, 16 * kKiB, 1024 * kGiB},
           Setting{"reclaimSeconds", "the seconds to reclaim within", &reclaim_seconds, 1, 366 * 24 * 3600},
       }) {
    *setting.value = NumberAt(json, setting.field, *setting.value);
    if (*setting.value < setting.least || *setting.value > setting.most) {
      return Status::InvalidArgument(
          std::format("{} must be {} to {}, not {}", setting.meaning, setting.least, setting.most, *setting.value));
    }
  }
  engine->reclaim_within = std::chrono::seconds(reclaim_seconds);
  engine->unlogged = json.value("unlogged", false);
  engine->charge_indexes = json.value("chargeIndexes", false);
  return Status::OK();
}

}  // namespace

Status ParseNodeConfig(std::string_view json, NodeConfig* config) {
  return ParseJson(json, "the storage config", [&](const Json& root) {
    for (const Json& tier : ArrayAt(root, "tiers"))
      KAISO_RETURN_IF_ERROR(ParseTier(tier, &config->tiers.emplace_back()));
    config->skip_profiling = root.value("skipProfiling", false);
    config->baseline = root.value("baseline", "");
    return ParseEngine(root, &config->engine);
  });
}

}  // namespace kaiso::storage
