#pragma once

#include <cstdint>
#include <format>
#include <random>
#include <string>

namespace kaiso::storage {

// From the system's source, which is slow.
inline uint64_t RandomWord() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

inline std::string RandomId() { return std::format("{:016x}", RandomWord()); }

}  // namespace kaiso::storage
