// The conformance driver's use of OpenTelemetry, whose headers are slow to compile.
#pragma once

#include <memory>
#include <string>

// Installs global providers, if OTEL_EXPORTER_OTLP_ENDPOINT is set. They export what is left when the result goes.
std::shared_ptr<void> StartExporters();

// Makes the span of a W3C traceparent, if there is one, the thread's current span until the result goes.
std::shared_ptr<void> EnterSpan(const std::string& traceparent);
