#include "telemetry.h"

#include <opentelemetry/context/runtime_context.h>
#include <opentelemetry/metrics/provider.h>
#include <opentelemetry/trace/noop.h>
#include <opentelemetry/trace/provider.h>

#include <charconv>
#include <map>
#include <random>
#include <utility>

namespace kaiso::internal {
namespace {

namespace otel = opentelemetry;
using SpanPointer = otel::nostd::shared_ptr<otel::trace::Span>;

constexpr char kScope[] = "dev.kaiso";
constexpr unsigned kCallsPerTimed = 32;
// A counter costs a lock and a look-up of its attributes, so successes reach it in batches.
constexpr auto kReportAfter = std::chrono::seconds(1);

// In the order of Method, and of Code.
constexpr const char* kOperations[] = {"get",   "multi_get", "put",          "delete", "increment",
                                       "touch", "batch",     "delete_range", "scan",   "ingest"};
constexpr const char* kErrorTypes[] = {"",
                                       "not_found",
                                       "condition_failed",
                                       "not_a_counter",
                                       "overflow",
                                       "invalid",
                                       "limit_exceeded",
                                       "unknown_keyspace",
                                       "unavailable",
                                       "overloaded",
                                       "no_space",
                                       "session_expired",
                                       "corrupt",
                                       "certificate",
                                       "unauthenticated",
                                       "permission_denied",
                                       "unsupported",
                                       "internal",
                                       "closed",
                                       "timeout"};
static_assert(std::size(kErrorTypes) == static_cast<std::size_t>(Code::kTimeout) + 1);

const char* NameOf(Method method) { return kOperations[static_cast<int>(method) - static_cast<int>(Method::kGet)]; }
const char* NameOf(Code code) { return kErrorTypes[static_cast<int>(code)]; }
otel::nostd::string_view View(std::string_view text) { return {text.data(), text.size()}; }

class Attributes final : public otel::common::KeyValueIterable {
 public:
  Attributes(Method method, std::string_view keyspace, Code code = Code::kOk)
      : method_(method), keyspace_(keyspace), code_(code) {}

  std::size_t size() const noexcept override { return code_ == Code::kOk ? 3 : 4; }

  bool ForEachKeyValue(otel::nostd::function_ref<bool(otel::nostd::string_view, otel::common::AttributeValue)> take)
      const noexcept override {
    return take("db.system.name", View("kaiso")) && take("db.operation.name", View(NameOf(method_))) &&
           take("db.namespace", View(keyspace_)) && (code_ == Code::kOk || take("error.type", View(NameOf(code_))));
  }

 private:
  Method method_;
  std::string_view keyspace_;
  Code code_;
};

struct OpenTrace : Trace {
  explicit OpenTrace(SpanPointer started) : span(std::move(started)) {
    if (const otel::trace::SpanContext context = span->GetContext(); context.IsValid() && context.IsSampled()) {
      for (const std::uint8_t byte : context.trace_id().Id()) parent.push_back(static_cast<char>(byte));
      for (const std::uint8_t byte : context.span_id().Id()) parent.push_back(static_cast<char>(byte));
    }
  }

  void End(Code code) const {
    if (const std::size_t colon = endpoint.rfind(':'); colon != std::string_view::npos) {
      std::int64_t port = 0;
      std::from_chars(endpoint.data() + colon + 1, endpoint.data() + endpoint.size(), port);
      span->SetAttribute("server.address",
                         View(endpoint.starts_with('[') ? endpoint.substr(1, colon - 2) : endpoint.substr(0, colon)));
      span->SetAttribute("server.port", port);
    }
    if (code != Code::kOk) {
      // The message is left out, since it may quote a key.
      span->SetAttribute("error.type", View(NameOf(code)));
      span->SetStatus(otel::trace::StatusCode::kError);
    }
    span->End();
  }

  SpanPointer span;
};

class OpenTelemetry final : public Telemetry {
 public:
  OpenTelemetry(double root_trace_ratio, Timers& timers)
      : root_trace_ratio_(root_trace_ratio), report_(timers, [this] { Flush(); }) {
    const auto tracers = otel::trace::Provider::GetTracerProvider();
    if (!dynamic_cast<otel::trace::NoopTracerProvider*>(tracers.get())) tracer_ = tracers->GetTracer(kScope);
    const auto meter = otel::metrics::Provider::GetMeterProvider()->GetMeter(kScope);
    calls_ = meter->CreateUInt64Counter("kaiso.client.calls", "Calls that have ended.", "{call}");
    retries_ = meter->CreateUInt64Counter("kaiso.client.retries", "Attempts after a call's first.", "{attempt}");
    durations_ = meter->CreateDoubleHistogram("kaiso.client.call.duration", "The duration of one call in 32.", "s");
  }

  Watch Begin(Method method, std::string_view keyspace) override {
    thread_local std::minstd_rand random(std::random_device{}());
    Watch watch{method};
    if (random() % kCallsPerTimed == 0) watch.began = Clock::now();
    if (tracer_ && WantsSpan(random)) {
      otel::trace::StartSpanOptions options;
      options.kind = otel::trace::SpanKind::kClient;
      const std::string name = std::string(NameOf(method)).append(" ").append(keyspace);
      watch.trace = std::make_shared<OpenTrace>(
          tracer_->StartSpan(name, Attributes(method, keyspace), otel::trace::NullSpanContext(), options));
    }
    return watch;
  }

  void CountRetry(Method method, std::string_view keyspace) override { retries_->Add(1, Attributes(method, keyspace)); }

  void End(const Watch& watch, std::string_view keyspace, Code code) override {
    if (watch.trace) static_cast<const OpenTrace&>(*watch.trace).End(code);
    if (watch.began) {
      const std::chrono::duration<double> seconds = Clock::now() - *watch.began;
      durations_->Record(seconds.count(), Attributes(watch.method, keyspace), otel::context::Context());
    }
    if (code != Code::kOk) return calls_->Add(1, Attributes(watch.method, keyspace, code));
    if (successes_.empty()) report_.SetAfter(kReportAfter);
    ++successes_[{watch.method, keyspace}];
  }

  void Flush() override {
    for (const auto& [of, count] : std::exchange(successes_, {})) calls_->Add(count, Attributes(of.first, of.second));
  }

 private:
  // The tracer is not asked about other calls, since a span costs much even if it is dropped.
  bool WantsSpan(std::minstd_rand& random) const {
    const otel::context::ContextValue current = otel::context::RuntimeContext::GetValue(otel::trace::kSpanKey);
    if (const auto* span = otel::nostd::get_if<SpanPointer>(&current)) {
      if (const otel::trace::SpanContext parent = (*span)->GetContext(); parent.IsValid()) return parent.IsSampled();
    }
    return root_trace_ratio_ > 0 && std::bernoulli_distribution(root_trace_ratio_)(random);
  }

  const double root_trace_ratio_;
  // Null without a provider.
  otel::nostd::shared_ptr<otel::trace::Tracer> tracer_;
  otel::nostd::unique_ptr<otel::metrics::Counter<std::uint64_t>> calls_;
  otel::nostd::unique_ptr<otel::metrics::Counter<std::uint64_t>> retries_;
  otel::nostd::unique_ptr<otel::metrics::Histogram<double>> durations_;
  std::map<std::pair<Method, std::string_view>, std::uint64_t> successes_;
  Timer report_;
};

}  // namespace

std::unique_ptr<Telemetry> Telemetry::Create(double root_trace_ratio, Timers& timers) {
  return std::make_unique<OpenTelemetry>(root_trace_ratio, timers);
}

}  // namespace kaiso::internal
