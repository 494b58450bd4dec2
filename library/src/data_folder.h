#pragma once

#include <memory>
#include <vector>

#include "claim.h"
#include "fs/folder.h"
#include "tier/tier_set.h"

namespace kaiso::storage::library {

// A claimed database's tiers, and its files on them.
struct DataFolder {
  // Clears away what a crash left. The last tier's path is ignored.
  Status Open(const Claim& claim, std::vector<TierConfig> configs) {
    configs.back().devices.front().path = claim.own_folder();
    KAISO_RETURN_IF_ERROR(TierSet::Create(claim.system(), std::move(configs), &tiers));
    Route route;
    for (Device* device : tiers->devices()) {
      route.by_tier[device->tier_index] = device->index;
      if (device->tier.role == TierRole::kData) route.homes.insert(route.homes.begin(), device);
    }
    files = std::make_unique<Folder>(*tiers, std::string(kDataFolder), std::move(route));
    Folder::Inodes inodes;
    return files->Recover(&inodes, Folder::Logs::kShowWhole);
  }

  std::unique_ptr<TierSet> tiers;
  std::unique_ptr<Folder> files;
};

}  // namespace kaiso::storage::library
