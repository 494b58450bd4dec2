package telemetry

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The exporters read all other variables themselves. They connect at their first export.

const overGRPC, overHTTP = "grpc", "http/protobuf"

// spanExporter returns nil if none is asked for.
func spanExporter() (sdktrace.SpanExporter, error) {
	switch protocol, err := protocolOf("TRACES"); protocol {
	case overGRPC:
		return otlptracegrpc.New(context.Background())
	case overHTTP:
		return otlptracehttp.New(context.Background())
	default:
		return nil, err
	}
}

// metricExporter returns nil if none is asked for.
func metricExporter() (sdkmetric.Exporter, error) {
	switch protocol, err := protocolOf("METRICS"); protocol {
	case overGRPC:
		return otlpmetricgrpc.New(context.Background())
	case overHTTP:
		return otlpmetrichttp.New(context.Background())
	default:
		return nil, err
	}
}

// protocolOf is empty for a signal that is not exported. The standard would export by default, to this machine.
func protocolOf(signal string) (string, error) {
	if word("OTEL_SDK_DISABLED") == "true" {
		return "", nil
	}
	exporterName, endpointName := "OTEL_"+signal+"_EXPORTER", variableFor(signal, "ENDPOINT")
	endpoint := strings.TrimSpace(os.Getenv(endpointName))
	switch exporter := word(exporterName); {
	case exporter == "none", exporter == "" && endpoint == "":
		return "", nil
	case exporter != "otlp" && exporter != "":
		return "", fmt.Errorf("%s is %.64q: use otlp or none (Prometheus has a listener of its own: see docs/telemetry.md)", exporterName, exporter)
	}
	// An exporter would pass over a bad one, and send to its default. It is not quoted, since it may hold a password.
	if address, err := url.Parse(endpoint); endpoint != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https") {
		return "", fmt.Errorf("%s is not a URL with http:// or https://: write one such as http://collector:4318", endpointName)
	}
	protocolName := variableFor(signal, "PROTOCOL")
	switch protocol := word(protocolName); protocol {
	case "":
		return overHTTP, nil
	case overGRPC, overHTTP:
		return protocol, nil
	default:
		return "", fmt.Errorf("%s is %.64q: use %s or %s", protocolName, protocol, overHTTP, overGRPC)
	}
}

// variableFor names the signal's own variable for a setting if that is set, and else the general one.
func variableFor(signal, setting string) string {
	if own := "OTEL_EXPORTER_OTLP_" + signal + "_" + setting; word(own) != "" {
		return own
	}
	return "OTEL_EXPORTER_OTLP_" + setting
}

func word(variable string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(variable))) }
