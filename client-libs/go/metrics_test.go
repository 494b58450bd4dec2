package kaiso

import (
	"context"
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"kaiso.dev/kaiso/internal/operation"
)

// The conformance tests check the names of spans and metrics. No call here is sent.

func observedClient(t *testing.T, config Config) *Client {
	config.Endpoints = []string{"agent.invalid:7400"}
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func TestAnUnsampledCallAllocatesNothingForTelemetry(t *testing.T) {
	client := observedClient(t, Config{
		TracerProvider: sdktrace.NewTracerProvider(), MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
	})
	unsampled := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	for _, ctx := range []context.Context{t.Context(), trace.ContextWithSpanContext(t.Context(), unsampled)} {
		c := call{keyspace: client.Keyspace("")}
		allocations := testing.AllocsPerRun(10_000, func() {
			c.budget = budget{ctx: ctx}
			c.begin(operation.Get)
			c.end(nil)
		})
		if allocations > 0 {
			t.Errorf("a call takes %v allocations", allocations)
		}
	}
}

func TestCountsOutliveClientsAndAreBounded(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	for range 2 {
		client := observedClient(t, Config{MeterProvider: provider})
		for i := range maxMeteredKeyspaces + 5 {
			c := call{keyspace: client.Keyspace(fmt.Sprint("k", i)), budget: budget{ctx: t.Context()}}
			c.begin(operation.Put)
			c.end(nil)
		}
		client.Close()
	}
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	calls := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "kaiso.client.calls" {
			for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
				keyspace, _ := point.Attributes.Value(attribute.Key("db.namespace"))
				calls[keyspace.AsString()] = point.Value
			}
		}
	}
	if len(calls) != maxMeteredKeyspaces+1 || calls["k0"] != 2 || calls[otherKeyspaces] != 10 {
		t.Errorf("the calls are %v", calls)
	}
}
