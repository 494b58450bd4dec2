#pragma once

#include "engine/engine_config.h"
#include "fs/folder.h"
#include "plan/compactions.h"

namespace kaiso::storage {

// The instances that are being written share the fast tier by their sizes. `share` is this one's.
Leeway LeewayOf(const Folder& folder, const Scheme& scheme, const EngineConfig& config, double share);

}  // namespace kaiso::storage
