#pragma once

#include <cstdint>
#include <random>

namespace kaiso::storage {

// From the system's source, which is slow.
inline uint64_t RandomWord() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

}  // namespace kaiso::storage
