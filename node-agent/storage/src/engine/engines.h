#pragma once

#include <cstddef>
#include <memory>

#include "engine/engine_config.h"
#include "plan/scheme.h"

namespace kaiso::storage {

// The open databases of a tier set, as its tuner sees them: a node's own, or that of a program with the library.
class Engines {
 public:
  virtual const EngineConfig& config() const = 0;
  virtual size_t size() const = 0;
  virtual void FollowCompression(std::shared_ptr<const Scheme> scheme) = 0;

 protected:
  ~Engines() = default;
};

}  // namespace kaiso::storage
