#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "tier/stored_file.h"

namespace kaiso::storage {

// Keeps the devices that chunks are striped over about equally full. It counts on the moves that it has advised.
class StripeLoads {
 public:
  // A device takes no new chunks while it is clearly fuller than another.
  bool IsCrowded(const Device& device, const Devices& stripes) {
    return Fill(device) >= kCrowdedFill && Fill(device) - Fill(Emptiest(stripes)) >= kFillGap;
  }

  // Where the chunk belongs in the tier of its stripes, of which it must have some.
  const Device& HomeFor(const StoredFile& chunk, const Devices& stripes) {
    const Device& home = chunk.home()->device;
    const Device& emptiest = Emptiest(stripes);
    const auto bytes = static_cast<int64_t>(chunk.size);
    const bool gains = IsCrowded(home, stripes) && Fill(emptiest, bytes) < Fill(home, -bytes);
    if (std::ranges::count(stripes, &home) > 0 && !(gains && emptiest.usable())) return home;
    BytesOn(home) -= bytes;
    BytesOn(emptiest) += bytes;
    return emptiest;
  }

 private:
  static constexpr double kCrowdedFill = 0.5;
  static constexpr double kFillGap = 0.1;

  int64_t& BytesOn(const Device& device) {
    const auto [found, is_new] = bytes_.try_emplace(&device);
    if (is_new) found->second = static_cast<int64_t>(device.data_bytes());
    return found->second;
  }

  double Fill(const Device& device, int64_t more = 0) {
    return static_cast<double>(BytesOn(device) + more) / static_cast<double>(device.space.capacity());
  }

  const Device& Emptiest(const Devices& stripes) {
    return *std::ranges::min(stripes, {},
                             [&](const Device* device) { return std::pair(!device->usable(), Fill(*device)); });
  }

  std::map<const Device*, int64_t> bytes_;
};

}  // namespace kaiso::storage
