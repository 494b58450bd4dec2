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

struct DeviceConfig {
  std::string path;
  uint64_t capacity_bytes = 0;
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

// Checks the tiers, and that their folders exist, without changing anything.
Status CheckTiers(System& system, const std::vector<TierConfig>& tiers);

}  // namespace kaiso::storage
