// Streams of encoded messages. Only transport.cc sees gRPC, whose headers are slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "failure.h"
#include "kaiso/config.h"
#include "timer.h"
#include "tls.h"

namespace kaiso::internal {

// Why a stream ended.
struct Ending {
  // What was sent may have been applied, unless the agent itself says otherwise, as it does at shutdown.
  Failure failure;
  // The failure is the agent's own Error.
  bool answered = false;
};

// One gRPC call on a connection of its own. No connection is used after a failure, so that gRPC's backoff
// never delays the return to a restarted agent.
class Stream {
 public:
  struct Handlers {
    // The stream is connected, and has no write under way.
    std::function<void(Stream&)> writable;
    std::function<void(Stream&, std::string_view message)> received;
    // Comes last. The stream is gone after it.
    std::function<void(Ending)> ended;
  };

  // Allowed once after each `writable`.
  virtual void Write(std::string_view message, bool is_last) = 0;
  virtual void Cancel() = 0;

 protected:
  ~Stream() = default;
};

// Threading: the client's thread, but for Wake. Handlers run within Poll only.
class Transport {
 public:
  static std::unique_ptr<Transport> Create(const Config& config, Certificates certificates);

  // Ends all streams, without calling their handlers.
  virtual ~Transport() = default;

  virtual void Open(const std::string& endpoint, const char* method, std::optional<Clock::duration> timeout,
                    Stream::Handlers handlers) = 0;

  // Waits for an event, a Wake or the deadline, and handles what has happened.
  virtual void Poll(std::optional<Clock::time_point> deadline) = 0;
  virtual void Wake() = 0;
};

}  // namespace kaiso::internal
