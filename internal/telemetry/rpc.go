package telemetry

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/operation"
)

const traceParentKey = "traceparent"

// ParentOf returns the span that a unary call's metadata names. It is not valid if there is none.
func ParentOf(ctx context.Context) trace.SpanContext {
	values := metadata.ValueFromIncomingContext(ctx, traceParentKey)
	if len(values) == 0 {
		return trace.SpanContext{}
	}
	carrier := propagation.MapCarrier{traceParentKey: values[0]}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// Actions traces and times the unary methods that isAction picks, which must be rare.
// It goes before a server's other options, so that what those log has the trace's ID.
func (t *Telemetry) Actions(isAction func(method string) bool) grpc.ServerOption {
	tracer := t.Tracer()
	// Only a malformed name fails.
	durations, _ := t.metrics.Meter(operation.Scope).Float64Histogram("rpc.server.call.duration", metric.WithUnit("s"),
		metric.WithDescription("The duration of operators' actions."), metric.WithExplicitBucketBoundaries(operation.BoundSeconds()...))
	return grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if !isAction(info.FullMethod) {
			return handler(ctx, request)
		}
		began, method := time.Now(), strings.TrimPrefix(info.FullMethod, "/")
		ctx, span := tracer.Start(trace.ContextWithRemoteSpanContext(ctx, ParentOf(ctx)), method, trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		response, err := handler(ctx, request)
		outcome := code.Code(status.Code(err)).String()
		attributes := []attribute.KeyValue{semconv.RPCSystemNameGRPC, semconv.RPCMethod(method), semconv.RPCResponseStatusCode(outcome)}
		switch status.Code(err) {
		case codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
			attributes = append(attributes, semconv.ErrorTypeKey.String(outcome))
			span.SetStatus(otelcodes.Error, "") // The message may quote a key.
		}
		span.SetAttributes(attributes...)
		durations.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(attributes...))
		return response, err
	})
}
