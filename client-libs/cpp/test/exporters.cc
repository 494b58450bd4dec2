#include "exporters.h"

#include <opentelemetry/exporters/otlp/otlp_grpc_exporter_factory.h>
#include <opentelemetry/exporters/otlp/otlp_grpc_metric_exporter_factory.h>
#include <opentelemetry/metrics/provider.h>
#include <opentelemetry/sdk/common/env_variables.h>
#include <opentelemetry/sdk/metrics/export/periodic_exporting_metric_reader_factory.h>
#include <opentelemetry/sdk/metrics/meter_provider_factory.h>
#include <opentelemetry/sdk/trace/batch_span_processor_factory.h>
#include <opentelemetry/sdk/trace/tracer_provider_factory.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>
#include <opentelemetry/trace/provider.h>
#include <opentelemetry/trace/scope.h>

namespace {

namespace otel = opentelemetry;
namespace otlp = otel::exporter::otlp;

class Providers {
 public:
  Providers() {
    meters_->AddMetricReader(otel::sdk::metrics::PeriodicExportingMetricReaderFactory::Create(
        otlp::OtlpGrpcMetricExporterFactory::Create(), {}));
    otel::trace::Provider::SetTracerProvider(std::shared_ptr<otel::trace::TracerProvider>(tracers_));
    otel::metrics::Provider::SetMeterProvider(std::shared_ptr<otel::metrics::MeterProvider>(meters_));
  }

  ~Providers() {
    tracers_->Shutdown();
    meters_->ForceFlush();
    // The exporters must not outlive gRPC's own statics.
    otel::trace::Provider::SetTracerProvider({});
    otel::metrics::Provider::SetMeterProvider({});
  }

 private:
  std::shared_ptr<otel::sdk::trace::TracerProvider> tracers_ = otel::sdk::trace::TracerProviderFactory::Create(
      otel::sdk::trace::BatchSpanProcessorFactory::Create(otlp::OtlpGrpcExporterFactory::Create(), {}));
  std::shared_ptr<otel::sdk::metrics::MeterProvider> meters_ = otel::sdk::metrics::MeterProviderFactory::Create();
};

}  // namespace

std::shared_ptr<void> StartExporters() {
  std::string endpoint;
  if (!otel::sdk::common::GetStringEnvironmentVariable("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)) return nullptr;
  return std::make_shared<Providers>();
}

std::shared_ptr<void> EnterSpan(const std::string& traceparent) {
  if (traceparent.empty()) return nullptr;
  using W3c = otel::trace::propagation::HttpTraceContext;
  const otel::trace::SpanContext context(W3c::TraceIdFromHex(traceparent.substr(3, 32)),
                                         W3c::SpanIdFromHex(traceparent.substr(36, 16)),
                                         W3c::TraceFlagsFromHex(traceparent.substr(53)), true);
  const std::shared_ptr<otel::trace::Span> span = std::make_shared<otel::trace::DefaultSpan>(context);
  return std::make_shared<otel::trace::Scope>(span);
}
