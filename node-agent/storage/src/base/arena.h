#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

namespace kaiso::storage {

// Memory on the stack for the small lists of one call. Larger ones go to the heap.
template <size_t kBytes>
class Arena {
 public:
  Arena() {}  // NOLINT(modernize-use-equals-default): that would zero the bytes.

  std::pmr::memory_resource* get() { return &memory_; }

 private:
  alignas(std::max_align_t) std::array<std::byte, kBytes> bytes_;
  std::pmr::monotonic_buffer_resource memory_{bytes_.data(), kBytes};
};

}  // namespace kaiso::storage
