// Package telemetry gives a server its metrics, traces and probes: over OTLP if the standard OTEL_*
// variables ask for that, and on an HTTP listener if it has one.
//
// Servers count in structures of their own, and describe them only when somebody collects.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/time/rate"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/operation"
)

// closeWithin keeps a collector that is away from holding up a server's end.
const closeWithin = 5 * time.Second

// Options describe a process. Only Service and Log are required.
type Options struct {
	// Service and Instance are defaults, which OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES override.
	Service, Instance string
	// Labels go on every series of a Source, since Prometheus keeps a resource's attributes apart.
	Labels []attribute.KeyValue
	// Listener gets /metrics, /healthz and /readyz, over HTTPS if there is a Keyring. Start takes it over.
	Listener net.Listener
	Keyring  *certs.Keyring
	Log      *slog.Logger
}

// Telemetry is one process's exports. It is safe for concurrent use.
type Telemetry struct {
	options  Options
	started  time.Time
	ready    atomic.Bool
	traces   *sdktrace.TracerProvider // Nil unless traces are exported.
	metrics  *sdkmetric.MeterProvider
	endpoint *endpoint // Nil without a listener.

	collecting sync.Mutex
	source     Source
}

// Start reads the environment, and begins to export and to serve. The process is not ready yet.
func Start(options Options) (_ *Telemetry, err error) {
	t := &Telemetry{options: options, started: time.Now()}
	defer func() {
		if err != nil && options.Listener != nil {
			options.Listener.Close()
		}
	}()
	spans, errSpans := spanExporter()
	points, errPoints := metricExporter()
	described, errDescribed := options.resource()
	if err := cmp.Or(errSpans, errPoints, errDescribed); err != nil {
		return nil, err
	}
	metrics := []sdkmetric.Option{sdkmetric.WithResource(described)}
	if options.Listener != nil {
		if t.endpoint, err = newEndpoint(t); err != nil {
			return nil, err
		}
		metrics = append(metrics, sdkmetric.WithReader(t.endpoint.reader))
	}
	if points != nil {
		metrics = append(metrics, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(points, sdkmetric.WithProducer(producer{t}))))
	}
	if spans != nil || points != nil {
		complaints := &rate.Sometimes{Interval: time.Minute}
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
			complaints.Do(func() { options.Log.Warn("cannot export telemetry", "error", err) })
		}))
	}
	t.metrics = sdkmetric.NewMeterProvider(metrics...)
	if spans != nil {
		t.traces = sdktrace.NewTracerProvider(sdktrace.WithResource(described), sdktrace.WithBatcher(spans))
	}
	if t.endpoint != nil {
		options.Log.Info("serving metrics", "address", options.Listener.Addr().String())
		go t.endpoint.serve(options.Listener, options.Keyring)
	}
	return t, nil
}

func (o Options) resource() (*resource.Resource, error) {
	attributes := []attribute.KeyValue{semconv.ServiceName(o.Service)}
	if o.Instance != "" {
		attributes = append(attributes, semconv.ServiceInstanceID(o.Instance))
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		attributes = append(attributes, semconv.ServiceVersion(info.Main.Version))
	}
	described, err := resource.New(context.Background(), resource.WithTelemetrySDK(), resource.WithAttributes(attributes...), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must be NAME=VALUE pairs, with commas between them: %w", err)
	}
	return described, nil
}

// Traced reports whether traces are exported.
func (t *Telemetry) Traced() bool { return t.traces != nil }

// TracerProvider records nothing unless traces are exported.
func (t *Telemetry) TracerProvider() trace.TracerProvider {
	if t.traces == nil {
		return noop.NewTracerProvider()
	}
	return t.traces
}

// Tracer is Kaiso's own.
func (t *Telemetry) Tracer() trace.Tracer { return t.TracerProvider().Tracer(operation.Scope) }

// MeterProvider is for what happens too seldom to need a Source.
func (t *Telemetry) MeterProvider() metric.MeterProvider { return t.metrics }

// SetReady decides the answer of /readyz.
func (t *Telemetry) SetReady(ready bool) { t.ready.Store(ready) }

// Observe replaces the source of the process's metrics. On return, the last one is no longer being called.
func (t *Telemetry) Observe(source Source) {
	t.collecting.Lock()
	defer t.collecting.Unlock()
	t.source = source
}

// Close exports what is left, closes the listener and lets go of the source. Call it once.
func (t *Telemetry) Close() {
	if t.endpoint != nil {
		t.endpoint.server.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeWithin)
	defer cancel()
	var errSpans error
	var spans sync.WaitGroup
	if t.traces != nil {
		spans.Go(func() { errSpans = t.traces.Shutdown(ctx) })
	}
	errPoints := t.metrics.Shutdown(ctx)
	spans.Wait()
	if err := errors.Join(errSpans, errPoints); err != nil {
		t.options.Log.Warn("cannot export the last telemetry", "error", err)
	}
	t.Observe(nil)
}
