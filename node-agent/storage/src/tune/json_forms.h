#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "plan/workload.h"
#include "tier/tier_config.h"

// The JSON forms of the messages in storage.proto. Parsers may throw; run them under ParseJson.
namespace kaiso::storage {

// In the order of their enums. The first is the default.
inline constexpr std::array<std::string_view, 2> kDriverNames{"posix", "pmem"};
inline constexpr std::array<std::string_view, 2> kRoleNames{"data", "cache"};
inline constexpr std::array<std::string_view, 3> kCompressionNames{"none", "lz4", "zstd"};

template <typename Choice>
Status ParseChoice(std::span<const std::string_view> names, const std::string& name, const std::string& what,
                   Choice* choice) {
  const auto found = name.empty() ? names.begin() : std::ranges::find(names, name);
  if (found == names.end()) {
    return Status::InvalidArgument(std::format("{} must be one of {}, not \"{}\"", what, Dump(names), name));
  }
  *choice = static_cast<Choice>(found - names.begin());
  return Status::OK();
}

// Also checks the scheme against the tiers.
Status ParseScheme(const Json& json, const std::vector<TierConfig>& tiers, Scheme* scheme);
Json SchemeJson(const Scheme& scheme, const std::vector<TierConfig>& tiers);

Status ParseProfile(const Json& json, DeviceProfile* profile);
Json ProfileJson(const DeviceProfile& profile);

Json WorkloadJson(const Workload& workload);

}  // namespace kaiso::storage
