#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/engine_config.h"
#include "tier/tier_config.h"

namespace kaiso::storage {

// Mirrors the Go type store.Config, which explains the fields.
struct NodeConfig {
  std::vector<TierConfig> tiers;
  EngineConfig engine;
  bool skip_profiling = false;
  std::string baseline;
  // False leaves planning and moving to calls of Settle, so that tests can step through them.
  bool tune_in_background = true;
  // Verdicts on devices count probes, so tests can hasten them.
  Clock::duration probe_interval = std::chrono::seconds(1);
};

Status ParseNodeConfig(std::string_view json, NodeConfig* config);

}  // namespace kaiso::storage
