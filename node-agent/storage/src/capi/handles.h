#pragma once

#include <exception>
#include <memory>
#include <string>
#include <string_view>

#include "kaiso/storage.h"
#include "node/baseline.h"
#include "node/node.h"

// Exactly one of the two is set.
struct kaiso_node {
  std::unique_ptr<kaiso::storage::Node> node;
  std::unique_ptr<kaiso::storage::Baseline> baseline;
};

struct kaiso_instance {
  kaiso_node* owner;
  std::string label;
  std::unique_ptr<kaiso::storage::Engine> engine;
};

namespace kaiso::storage {

inline std::string_view ViewOf(kaiso_bytes bytes) { return {bytes.data, bytes.size}; }

kaiso_code CodeOf(const Status& status);
kaiso_result ResultOf(const Status& status, std::string_view data);

inline Status NotForBaselines() { return Status::InvalidArgument("a baseline has only instances and device models"); }

// Runs `call`, which may fill a string with its result. No exception may reach C.
template <typename Call>
kaiso_result Guarded(Call call) noexcept {
  try {
    std::string data;
    const Status status = call(&data);
    return ResultOf(status, data);
  } catch (const std::exception& error) {
    return ResultOf(Status::IOError(error.what()), {});
  }
}

}  // namespace kaiso::storage
