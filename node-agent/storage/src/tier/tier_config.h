#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "model/device_model.h"
#include "plan/device_profile.h"
#include "plan/scheme.h"

namespace kaiso::storage {

enum class DriverKind : uint8_t { kPosix, kPmem };

enum class Standing : uint8_t { kActive, kDraining, kFailed, kRemoved };

struct DeviceConfig {
  std::string path;
  uint64_t capacity_bytes = 0;
  bool failed = false;  // The node may start without it.

  // Reconcile sets the rest.
  std::string id;
  Standing standing = Standing::kActive;
  uint64_t configured_bytes = 0;  // The capacity in the config, or 0 if that does not list it.
  std::string absence;            // Why it cannot be read, if the node starts without it for now.

  bool gone() const { return standing >= Standing::kFailed || !absence.empty(); }
};

struct ModelConfig {
  std::string preset;
  double slowdown = 1;
};

// Mirrors the Go type store.Tier, which explains the fields.
struct TierConfig {
  std::string name;
  DriverKind driver = DriverKind::kPosix;
  TierRole role = TierRole::kData;
  std::vector<DeviceConfig> devices;
  bool allow_volatile = false;
  bool buffered = false;
  std::optional<DeviceProfile> profile;
  std::optional<ModelConfig> model;
};

inline constexpr size_t kMaxDevicesPerTier = 64;
inline constexpr uint64_t kLeastCapacityBytes = 2 * kMiB;
inline constexpr uint64_t kMostCapacityBytes = kGiB * kGiB;

// Names become file names, so they are 1 to 64 of a-z, 0-9 and "-".
Status CheckName(std::string_view what, std::string_view name);

Status CheckCapacity(const std::string& path, uint64_t capacity_bytes);

// Checks the tiers, and that their folders exist, without changing anything.
Status CheckTiers(System& system, const std::vector<TierConfig>& tiers);

}  // namespace kaiso::storage
