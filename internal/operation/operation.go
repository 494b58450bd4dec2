// Package operation holds what the agent's telemetry and the Go SDK's agree on: the kinds of call,
// the buckets of their durations, and how a call carries its trace. It uses OpenTelemetry's API alone.
package operation

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// Scope is the name of Kaiso's tracers and meters.
const Scope = "dev.kaiso"

// Kind is a kind of call.
type Kind uint8

// In the order of Call's fields.
const (
	Get Kind = iota
	MultiGet
	Put
	Delete
	Increment
	Touch
	Batch
	DeleteRange
	Scan
	Ingest
	// Other is a call that is empty, or of a newer kind.
	Other
	// Kinds is their number.
	Kinds
)

var names = [Kinds]string{"get", "multi_get", "put", "delete", "increment", "touch", "batch", "delete_range", "scan", "ingest", "_OTHER"}

// String is the value of the attribute db.operation.name.
func (k Kind) String() string { return names[k] }

// Bounds are the inclusive ends of all buckets of durations but the last, which has none.
var Bounds = [...]time.Duration{
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second,
}

// BoundSeconds returns Bounds as OpenTelemetry takes them.
func BoundSeconds() (seconds []float64) {
	for _, bound := range Bounds {
		seconds = append(seconds, bound.Seconds())
	}
	return seconds
}

// TraceParent encodes a sampled span for Call.trace_parent.
func TraceParent(span trace.SpanContext) []byte {
	traceID, spanID := span.TraceID(), span.SpanID()
	return slices.Concat(traceID[:], spanID[:])
}

// ParentOf decodes Call.trace_parent. If that is malformed, the result is not valid.
func ParentOf(encoded []byte) trace.SpanContext {
	parent := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled, Remote: true}
	if len(encoded) == len(parent.TraceID)+len(parent.SpanID) {
		copy(parent.SpanID[:], encoded[copy(parent.TraceID[:], encoded):])
	}
	return trace.NewSpanContext(parent)
}
