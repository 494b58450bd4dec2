// How calls report failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>

namespace kaiso {

enum class Code : std::uint8_t {
  kOk,
  kNotFound,
  kConditionFailed,
  kNotACounter,
  kOverflow,
  kInvalid,
  kLimitExceeded,
  kUnknownKeyspace,
  kUnavailable,
  kOverloaded,
  kNoSpace,
  kSessionExpired,
  kCorrupt,
  // An agent's certificate is refused, or it has none.
  kCertificate,
  kUnauthenticated,
  kPermissionDenied,
  kUnsupported,
  kInternal,
  kClosed,
  // The deadline passed, and no attempt had failed for another cause.
  kTimeout,
};

// The outcome of a call. A failed write changed nothing, unless `may_have_applied` is set.
struct [[nodiscard]] Status {
  Code code = Code::kOk;
  // For people: the cause and the fix.
  std::string message{};
  // The write may have taken effect, or may yet.
  bool may_have_applied = false;
  // The deadline passed. `code` is then the cause that was being retried, or kTimeout.
  bool timed_out = false;
  // The name of the limit that was reached, such as "value_bytes".
  std::string limit{};
  // With kConditionFailed: the key's version, or 0 if it is absent.
  std::uint64_t current_version = 0;
  // The write of a batch, or the key of a MultiGet, that failed the call.
  std::optional<std::size_t> batch_index{};

  bool ok() const { return code == Code::kOk; }

  friend std::ostream& operator<<(std::ostream& out, const Status& status) {
    return out << (status.ok() ? "ok" : status.message)
               << (status.may_have_applied ? " (the write may have been applied)" : "");
  }
};

// A value, or the Status that says why there is none.
template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  // `failure` must not be ok.
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  // Asking a failure for its value throws std::logic_error, with the failure's message.
  T& operator*() & { return Check(), *value_; }
  const T& operator*() const& { return Check(), *value_; }
  T operator*() && { return Check(), *std::move(value_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

 private:
  void Check() const {
    if (!ok()) throw std::logic_error("kaiso::Result has no value: " + status_.message);
  }

  Status status_;
  std::optional<T> value_;
};

}  // namespace kaiso
