#pragma once

#include <vector>

#include "claim.h"
#include "layout.h"
#include "tier/tier_config.h"

namespace kaiso::storage::library {

// Claims the tiers' folders. Unless the database in the last one lies on these tiers already, it makes it so.
// Durability: every check comes before any change. After a crash, either the engine alone still opens the
// database or it refuses to, and another call, or gathering, finishes the work.
Status Adopt(const std::vector<TierConfig>& tiers, Claim* claim, Layout* layout);

}  // namespace kaiso::storage::library
