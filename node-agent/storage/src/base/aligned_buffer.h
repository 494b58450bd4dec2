#pragma once

#include <memory>
#include <new>
#include <span>

#include "base/units.h"

namespace kaiso::storage {

// Uninitialised memory that suits direct I/O.
class AlignedBuffer {
 public:
  // Growing discards the contents.
  std::span<char> Get(size_t size) {
    if (data_ == nullptr || size > capacity_) {
      const size_t capacity = RoundUp(size, kPageBytes);
      data_.reset(static_cast<char*>(::operator new(capacity, std::align_val_t{kPageBytes})));
      capacity_ = capacity;
    }
    return {data_.get(), size};
  }

 private:
  struct Free {
    void operator()(char* data) const { ::operator delete(data, std::align_val_t{kPageBytes}); }
  };
  std::unique_ptr<char, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace kaiso::storage
