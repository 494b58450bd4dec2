#include "plan/workload.h"

#include <algorithm>
#include <cmath>

namespace kaiso::storage {

std::vector<double> ReadShares(std::span<FileHeat> files) {
  constexpr size_t kParts = 10;
  const auto size = [](const FileHeat& file) { return static_cast<double>(std::max<uint64_t>(file.bytes, 1)); };
  double bytes = 0;
  double heat = 0;
  for (const FileHeat& file : files) {
    bytes += size(file);
    heat += file.heat;
  }
  if (files.size() < 2 || heat < 1) return {};
  std::ranges::sort(files, std::greater(), [&](const FileHeat& file) { return file.heat / size(file); });

  std::vector<double> shares;
  double bytes_before = 0;
  double heat_before = 0;
  for (const FileHeat& file : files) {
    while (shares.size() + 1 < kParts) {
      const double inside = bytes * static_cast<double>(shares.size() + 1) / kParts - bytes_before;
      if (inside > size(file)) break;
      shares.push_back(std::round((heat_before + file.heat * inside / size(file)) / heat * 1000) / 1000);
    }
    bytes_before += size(file);
    heat_before += file.heat;
  }
  return shares;
}

}  // namespace kaiso::storage
