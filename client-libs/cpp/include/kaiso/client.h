// The C++ client of Kaiso, a key-value service on tiered storage. This is the one header to include.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "kaiso/config.h"
#include "kaiso/keyspace.h"
#include "kaiso/status.h"

namespace kaiso {

// A connection to one cluster, with one thread of its own. Calls that wait at the same moment share a
// message, so a program needs one Client.
// Threading: any number of threads.
class [[gnu::visibility("default")]] Client {
 public:
  // Checks the configuration, and takes OpenTelemetry's global providers. The client connects at its first call.
  static Result<Client> Create(const Config& config);

  Client(Client&&) noexcept = default;
  Client& operator=(Client&& other) noexcept;
  ~Client() { Close(); }

  // "" means "default". Whether the keyspace exists shows at its first call.
  Keyspace keyspace(std::string_view name = {}) const;

  // Fails the calls under way with kClosed, closes the connections and ends the client's thread. No callback
  // of such a call runs after it returns, unless a callback called it. It may be called again.
  void Close() noexcept;

 private:
  explicit Client(std::shared_ptr<internal::Core> core) : core_(std::move(core)) {}

  std::shared_ptr<internal::Core> core_;
};

}  // namespace kaiso
