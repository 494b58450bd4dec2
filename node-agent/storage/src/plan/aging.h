#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numbers>

namespace kaiso::storage {

// The share of every table's heat that is kept after so many seconds, in which the node's tables had so many reads.
inline double HeatKept(double seconds, double reads, double heat, size_t tables) {
  constexpr double kHalfLifeSeconds = 10;
  // Heat also needs this many reads a table to halve, so that a light load still ranks its files.
  constexpr double kReadsPerHalfLife = 64;
  // What a far heavier load has left would otherwise steer copies and compactions for a minute.
  constexpr double kMostSurplus = 2;
  constexpr double kMostHaste = 8;
  if (seconds <= 0 || reads <= 0) return 1;
  const double by_time = seconds / kHalfLifeSeconds;
  const double by_reads = reads / (kReadsPerHalfLife * static_cast<double>(tables + 1));
  const double steady_heat = reads / by_time / std::numbers::ln2;
  const double surplus = std::log2(std::max(heat / (kMostSurplus * steady_heat), 1.0));
  return std::exp2(-std::min(std::clamp(surplus, by_time, kMostHaste * by_time), by_reads));
}

}  // namespace kaiso::storage
