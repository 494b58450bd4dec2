// The sizes that clients and agents agree on.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "failure.h"

namespace kaiso::internal {

struct Limit {
  const char* name;
  std::size_t most;

  // Explains an excess as "SUBJECT has SIZE UNIT".
  Status Check(const char* subject, std::size_t size, const char* unit) const {
    if (size <= most) return {};
    const char* advice = std::string_view(name) == "key_bytes" ? ": use a shorter one" : ": split it";
    return {.code = Code::kLimitExceeded,
            .message = std::string(subject) + " has " + std::to_string(size) + " " + unit + ", and the limit " + name +
                       " is " + std::to_string(most) + advice,
            .limit = name};
  }
};

constexpr Limit kKeyBytes{"key_bytes", 8 << 10};
// One byte more than a key, so that a bound can lie just after the longest key.
constexpr Limit kBoundBytes{"key_bytes", kKeyBytes.most + 1};
constexpr Limit kValueBytes{"value_bytes", 8 << 20};
constexpr Limit kBatchKeys{"batch_keys", 10'000};
constexpr Limit kBatchBytes{"batch_bytes", 32 << 20};
constexpr Limit kPageBytes{"page_bytes", 16 << 20};
constexpr std::size_t kPackCalls = 4096;
constexpr int kMessageBytes = 40 << 20;

inline Status CheckKey(std::string_view key) {
  if (key.empty()) return Invalid("the key is empty: a key is 1 to 8192 bytes");
  return kKeyBytes.Check("the key", key.size(), "bytes");
}

}  // namespace kaiso::internal
