package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"kaiso.dev/kaiso/loadgen/devcluster"
)

const (
	tracedShare = 0.01
	// exportEvery is far below the defaults, so that each short round pays for its own exports.
	exportEvery = time.Second
	clientsPath = "/client"
)

// observer is a side's collector, which counts and drops what it gets, and its client's exporters.
type observer struct {
	collector *httptest.Server
	traces    *sdktrace.TracerProvider
	metrics   *sdkmetric.MeterProvider
	received  map[string]*atomic.Uint64 // Bytes, by path.
}

func startObserver(ctx context.Context) (*observer, error) {
	o, routes := &observer{received: map[string]*atomic.Uint64{}}, http.NewServeMux()
	for _, path := range []string{"/v1/traces", "/v1/metrics", clientsPath} {
		o.received[path] = new(atomic.Uint64)
	}
	for path, received := range o.received {
		routes.HandleFunc(path, func(_ http.ResponseWriter, request *http.Request) {
			bytes, _ := io.Copy(io.Discard, request.Body)
			received.Add(uint64(bytes))
		})
	}
	o.collector = httptest.NewServer(routes)
	spans, errSpans := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(o.collector.URL+clientsPath))
	points, errPoints := otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(o.collector.URL+clientsPath))
	if err := errors.Join(errSpans, errPoints); err != nil {
		o.collector.Close()
		return nil, err
	}
	o.traces = sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithBatcher(spans, sdktrace.WithBatchTimeout(exportEvery)))
	o.metrics = sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(points, sdkmetric.WithInterval(exportEvery))))
	return o, nil
}

// options turn a cluster's telemetry on or, for a nil observer, off.
func (o *observer) options() devcluster.Options {
	if o == nil {
		return devcluster.Options{Variables: []string{"OTEL_SDK_DISABLED=true"}}
	}
	options := devcluster.Options{Variables: []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + o.collector.URL, "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
		fmt.Sprint("OTEL_METRIC_EXPORT_INTERVAL=", exportEvery.Milliseconds()), fmt.Sprint("OTEL_BSP_SCHEDULE_DELAY=", exportEvery.Milliseconds()),
	}}
	options.Client.TracerProvider, options.Client.MeterProvider, options.Client.RootTraceRatio = o.traces, o.metrics, tracedShare
	return options
}

func (o *observer) close() {
	if o == nil {
		return
	}
	// The figures are in by now.
	_ = o.traces.Shutdown(context.Background())
	_ = o.metrics.Shutdown(context.Background())
	o.collector.Close()
}

// Exported returns the bytes that an Observed side has sent: its servers' spans and metrics, and its client's of both.
func (s *Side) Exported() (spans, metrics, client uint64) {
	received := s.backend.(*served).observer.received
	return received["/v1/traces"].Load(), received["/v1/metrics"].Load(), received[clientsPath].Load()
}
