package api

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"kaiso.dev/kaiso/node-agent/meter"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestTracesAreBounded(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	// Time stands still here, so the limit on traced calls is never refilled.
	synctest.Test(t, func(t *testing.T) {
		server := Server{service: &service{}}
		server.Trace(Tracing{Tracer: provider.Tracer(""), Log: slog.New(slog.DiscardHandler)})
		call := &kaisov1.Call{Request: &kaisov1.Call_Put{Put: &kaisov1.PutRequest{Keyspace: "k" + strings.Repeat("é", 1000)}}}
		serve := func(parent []byte) {
			call.TraceParent = parent
			server.service.issue(call, time.Now(), 0).traced.end(meter.Succeeded)
		}
		if allocations := testing.AllocsPerRun(1000, func() { serve(nil) }); allocations > 0 {
			t.Errorf("a call without a trace takes %v allocations", allocations)
		}
		parent := []byte("0123456789abcdefABCDEFGH")
		for _, malformed := range [][]byte{{}, parent[1:], slices.Concat(parent, parent), make([]byte, len(parent))} {
			if serve(malformed); len(spans.Ended()) > 0 || call.TraceParent != nil {
				t.Fatalf("the parent %q was traced, or kept for the log", malformed)
			}
		}
		for range maxTracedPerSecond + 10 {
			serve(parent)
		}
	})
	if traced := len(spans.Ended()); traced != maxTracedPerSecond {
		t.Fatalf("%d calls were traced at once", traced)
	}
	for _, attribute := range spans.Ended()[0].Attributes() {
		if got := attribute.Value.AsString(); attribute.Key == "db.namespace" && got != "k"+strings.Repeat("é", 31) {
			t.Errorf("the keyspace shows as %q", got)
		}
	}
}
