#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "tier/tier_config.h"

namespace kaiso::storage::library {

struct Config {
  // Fastest first, each with one device at an absolute path. The last one's is the database's folder.
  std::vector<TierConfig> tiers;
  bool skip_profiling = false;
  // False leaves planning and moving to calls of Settle, so that tests can step through them.
  bool tune_in_background = true;
};

// Reads a YAML file. It does not look at the folders that the file names.
Status ReadConfig(const std::string& path, Config* config);

}  // namespace kaiso::storage::library
