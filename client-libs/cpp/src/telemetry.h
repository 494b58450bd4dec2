// Spans and metrics. Only telemetry.cc sees OpenTelemetry, whose headers are slow to compile.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "codec.h"
#include "timer.h"

namespace kaiso::internal {

// What the calls of an operation see of its span.
struct Trace {
  // For Call.trace_parent. It is empty unless the span is sampled.
  std::string parent;
  // Of the latest attempt. An agent lasts as long as the client.
  std::string_view endpoint;
};

// An operation, from Begin to End.
struct Watch {
  Method method = Method::kGet;
  // Set if its duration is recorded.
  std::optional<Clock::time_point> began{};
  // Null without a span.
  std::shared_ptr<Trace> trace{};
};

// Reports to the global providers, as they were at Create. A keyspace's name must outlive it.
// Threading: the client's thread. Any thread may begin an operation, and end one that failed.
class Telemetry {
 public:
  static std::unique_ptr<Telemetry> Create(double root_trace_ratio, Timers& timers);

  virtual ~Telemetry() = default;

  // The span is a child of the calling thread's current one.
  virtual Watch Begin(Method method, std::string_view keyspace) = 0;
  virtual void CountRetry(Method method, std::string_view keyspace) = 0;
  virtual void End(const Watch& watch, std::string_view keyspace, Code code) = 0;
  // Reports the counts that are held back.
  virtual void Flush() = 0;
};

}  // namespace kaiso::internal
