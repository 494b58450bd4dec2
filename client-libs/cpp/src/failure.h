// A failed attempt, and what could make the next one succeed.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "kaiso/status.h"

namespace kaiso::internal {

enum class Retry : std::uint8_t { kNever, kAfterBackoff, kAfterNewRoutes };

struct Failure {
  Status status;
  Retry retry = Retry::kNever;
  std::chrono::milliseconds retry_after{};
  std::string leader_endpoint{};

  // Whether another agent might take the call that this one failed.
  bool misrouted() const { return retry == Retry::kAfterNewRoutes || status.code == Code::kUnavailable; }

  Failure WithOutcome(bool may_have_applied) const {
    Failure copy = *this;
    copy.status.may_have_applied = may_have_applied;
    return copy;
  }
};

inline Status Invalid(std::string message) { return {Code::kInvalid, std::move(message)}; }
inline Status NotFound() { return {Code::kNotFound, "key not found"}; }
inline Status Closed() { return {Code::kClosed, "the client is closed"}; }

// A failure that newer routes, or time, may cure.
inline Failure Unreachable(std::string message) {
  return {{Code::kUnavailable, std::move(message)}, Retry::kAfterNewRoutes};
}

inline Failure MalformedReply() {
  return {{.code = Code::kUnsupported,
           .message = "the agent's reply does not match the request",
           .may_have_applied = true}};
}

}  // namespace kaiso::internal
