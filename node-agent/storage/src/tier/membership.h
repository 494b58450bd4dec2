#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tier/tier_config.h"

// Each device holds a marker that names it, and says which devices its node has. So the whole node can be
// found, and a missing mount noticed, from any of them.
namespace kaiso::storage {

inline constexpr std::string_view kMarkerName = "KAISO";
inline constexpr std::string_view kProbeName = "KAISO.probe";

struct Member {
  std::string tier;
  std::string path;  // By PlaceOf.
  bool is_cache = false;
  Standing standing = Standing::kActive;
  uint64_t capacity_bytes = 0;
  uint64_t configured_bytes = 0;  // As in DeviceConfig.

  bool operator==(const Member&) const = default;
};

// Each generation is written first to the home of the one before it. So the highest that any device has is the
// latest, as long as the home that it names has been read.
struct Membership {
  uint64_t generation = 0;
  std::string node;
  std::string cluster;
  std::string home;                       // A device's ID. Empty until the node has first been established.
  std::map<std::string, Member> members;  // By ID.
  std::map<std::string, Member> retired;  // By path: removed devices that the config still lists.

  bool operator==(const Membership&) const = default;
};

struct Marker {
  std::string device;
  Membership membership;
};

// One spelling for a path, found without I/O.
std::string PlaceOf(const std::string& path);

// PathNotFound when the folder has none.
Status ReadMarker(System& system, const std::string& folder, Marker* marker);
// Durable on OK.
Status WriteMarker(System& system, const std::string& folder, const Marker& marker);

// Finds the latest membership, and lays what it says over the configured devices: those that were added, resized,
// drained, removed or lost. It locks and changes nothing, and leaves it to MarkerSet::Claim to refuse what is wrong.
Membership Reconcile(System& system, std::vector<TierConfig>* tiers);

}  // namespace kaiso::storage
