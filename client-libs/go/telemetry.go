package kaiso

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"kaiso.dev/kaiso/internal/operation"
)

// timeEvery keeps most calls from reading the clock, and from the histogram's lookup of attributes.
const timeEvery = 32

// observation is one operation's telemetry. Unless the operation is timed or traced, it costs two atomic additions.
type observation struct {
	counts *counts   // Nil for work that is no operation.
	began  time.Time // Zero unless it is timed.
	// These two are nil unless it is traced.
	span        trace.Span
	traceParent []byte
}

// begin must be followed by end.
func (c *call) begin(kind operation.Kind) {
	c.counts = &c.keyspace.counts[kind]
	if c.counts.begun.Add(1)%timeEvery == 1 {
		c.began = time.Now()
	}
	client := c.keyspace.client
	if !client.mayTrace(trace.SpanContextFromContext(c.ctx)) {
		return
	}
	_, span := client.tracer.Start(c.ctx, kind.String()+" "+strings.ToValidUTF8(c.keyspace.name, "?"),
		trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attributesOf(c.keyspace.name, kind)...))
	if c.span = span; span.SpanContext().IsSampled() {
		c.traceParent = operation.TraceParent(span.SpanContext())
	}
}

// mayTrace spares the tracer most calls, since even a span that is not sampled takes several allocations.
func (c *Client) mayTrace(parent trace.SpanContext) bool {
	if parent.IsValid() {
		return parent.IsSampled()
	}
	return c.config.RootTraceRatio > 0 && rand.Float64() < c.config.RootTraceRatio
}

func (c *call) end(err error) {
	if err == nil {
		c.counts.succeeded.Add(1)
	} else {
		c.counts.failed[causeOf(err)].Add(1)
	}
	if !c.began.IsZero() {
		c.keyspace.client.meters.duration.Record(c.ctx, time.Since(c.began).Seconds(), c.counts.option)
	}
	if c.span == nil {
		return
	}
	if c.lastAgent != nil {
		host, digits, _ := net.SplitHostPort(c.lastAgent.endpoint) // It was checked, or an agent advertises it.
		port, _ := strconv.Atoi(digits)
		c.span.SetAttributes(attribute.String("server.address", host), attribute.Int("server.port", port))
	}
	if err != nil {
		c.span.SetAttributes(errorTypeKey.String(errorTypes[causeOf(err)].name))
		c.span.SetStatus(codes.Error, "") // The message may quote a key.
	}
	c.span.End()
}

type errorType struct {
	name  string
	cause error
}

// errorTypes are the values of error.type. A call that ran out of time counts under the cause that it was retrying.
var errorTypes = [...]errorType{
	{"cancelled", context.Canceled}, {"condition_failed", ErrConditionFailed}, {"not_a_counter", ErrNotACounter}, {"overflow", ErrOverflow},
	{"invalid", ErrInvalid}, {"limit_exceeded", ErrLimitExceeded}, {"unknown_keyspace", ErrUnknownKeyspace},
	{"unavailable", ErrUnavailable}, {"overloaded", ErrOverloaded}, {"no_space", ErrNoSpace}, {"session_expired", ErrSessionExpired},
	{"corrupt", ErrCorrupt}, {"closed", ErrClosed}, {"unsupported", errors.ErrUnsupported}, {"unauthenticated", ErrUnauthenticated},
	{"permission_denied", ErrPermissionDenied}, {"certificate", ErrCertificate}, {"internal", ErrInternal},
	{"timeout", context.DeadlineExceeded}, {name: "_OTHER"},
}

// causeOf returns a position in errorTypes.
func causeOf(err error) int {
	return slices.IndexFunc(errorTypes[:], func(t errorType) bool { return t.cause == nil || errors.Is(err, t.cause) })
}
