package api

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"kaiso.dev/kaiso/internal/operation"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/internal/telemetry"
	"kaiso.dev/kaiso/node-agent/meter"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// Clients choose which calls are sampled, so this bounds what their traces can cost a node.
	maxTracedPerSecond = 5000
	// A keyspace's name is shorter, but a request's may be anything.
	maxNamespaceBytes = 64
	slowCall          = time.Second

	shardKey = attribute.Key("kaiso.shard.id")
	indexKey = attribute.Key("kaiso.raft.index")
)

// Tracing says where the spans of sampled calls go.
type Tracing struct {
	Tracer trace.Tracer
	// Tiers are the node's, fastest first.
	Tiers []string
	// LogTier names the tier of the commit log. It must not block.
	LogTier func() string
	Log     *slog.Logger
}

// Trace continues the sampled traces of clients. Call it before Serve.
func (s *Server) Trace(tracing Tracing) {
	s.service.tracer = &tracer{tracing, rate.NewLimiter(maxTracedPerSecond, maxTracedPerSecond), rate.NewLimiter(1, 10)}
}

type tracer struct {
	Tracing
	calls, warnings *rate.Limiter
}

// tracedCall is a call with a span. Its methods do nothing on nil.
// Steps become spans once they are over, so that the work itself knows nothing of traces.
type tracedCall struct {
	*tracer
	ctx   context.Context // Holds the span, and nothing else.
	kind  operation.Kind
	began time.Time
}

// begin returns nil unless the call is to be traced.
func (t *tracer) begin(parent trace.SpanContext, kind operation.Kind, keyspace string, at time.Time) *tracedCall {
	if !parent.IsValid() || !parent.IsSampled() || !t.calls.Allow() {
		return nil
	}
	keyspace = strings.Clone(strings.ToValidUTF8(keyspace[:min(len(keyspace), maxNamespaceBytes)], ""))
	method := methods[kind][1:]
	ctx, span := t.Tracer.Start(trace.ContextWithRemoteSpanContext(context.Background(), parent), method,
		trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(at), trace.WithAttributes(
			semconv.RPCSystemNameGRPC, semconv.RPCMethod(method),
			semconv.DBOperationName(kind.String()), semconv.DBNamespace(cmp.Or(keyspace, routing.DefaultKeyspace))))
	if !span.IsRecording() {
		return nil
	}
	return &tracedCall{t, ctx, kind, at}
}

type tracedKey struct{}

// within hands the call on to work that takes a context.
func (t *tracedCall) within(ctx context.Context) context.Context {
	if t == nil {
		return ctx
	}
	return context.WithValue(ctx, tracedKey{}, t)
}

func tracedIn(ctx context.Context) *tracedCall {
	traced, _ := ctx.Value(tracedKey{}).(*tracedCall)
	return traced
}

// now spares an untraced call the reading of the clock.
func (t *tracedCall) now() (now time.Time) {
	if t != nil {
		now = time.Now()
	}
	return now
}

func (t *tracedCall) step(name string, from, to time.Time, attributes ...attribute.KeyValue) {
	_, span := t.Tracer.Start(t.ctx, name, trace.WithTimestamp(from), trace.WithAttributes(attributes...))
	span.End(trace.WithTimestamp(to))
}

// waited notes the wait until replicas could be read.
func (t *tracedCall) waited(since time.Time) {
	if t != nil {
		t.step("kaiso.raft.read_index", since, time.Now())
	}
}

// lookedUp notes the read of the keys in [from, to) of a lookup.
func (t *tracedCall) lookedUp(since time.Time, target *replica.Replica, lookup *shard.Lookup, from, to int) {
	if t == nil {
		return
	}
	tier := lookup.TierRead(from, to)
	attributes := []attribute.KeyValue{shardKey.Int64(int64(target.Descriptor().ShardId)), telemetry.CacheHit.Bool(tier < 0)}
	if tier >= 0 {
		attributes = append(attributes, telemetry.TierName.String(t.Tiers[tier]))
	}
	t.step("kaiso.engine.get", since, time.Now(), attributes...)
}

func (t *tracedCall) scanned(since time.Time, target *replica.Replica) {
	if t != nil {
		t.step("kaiso.engine.scan", since, time.Now(), shardKey.Int64(int64(target.Descriptor().ShardId)))
	}
}

// follow notes a write's way through the log and the engine, once it is done.
func (t *tracedCall) follow(proposal *replica.Proposal) {
	if t == nil {
		return
	}
	passage, done := new(replica.Passage), proposal.Done
	proposal.Passage, proposal.Done = passage, func(reply *kaisov1.Reply) {
		const commit = "kaiso.raft.commit"
		switch now, inShard := time.Now(), shardKey.Int64(int64(passage.ShardID)); {
		case !passage.Committed.IsZero():
			t.step(commit, passage.Queued, passage.Committed, inShard, indexKey.Int64(int64(passage.Index)), telemetry.TierName.String(t.LogTier()))
			t.step("kaiso.engine.write", passage.Committed, now, inShard)
		case !passage.Queued.IsZero():
			t.step(commit, passage.Queued, now, inShard)
		}
		done(reply)
	}
}

// end records no error's message, which may quote a key.
func (t *tracedCall) end(outcome meter.Outcome) {
	if t == nil {
		return
	}
	span, took, level := trace.SpanFromContext(t.ctx), time.Since(t.began), slog.LevelDebug
	word := "ok"
	if outcome != meter.Succeeded {
		word = telemetry.Word(outcome, "ERROR_CODE_")
		span.SetAttributes(semconv.ErrorTypeKey.String(word))
	}
	if serverFaults[outcome] {
		span.SetStatus(codes.Error, "")
	}
	span.End()
	if (serverFaults[outcome] || took >= slowCall) && t.warnings.Allow() {
		level = slog.LevelWarn
	}
	if t.Log.Enabled(t.ctx, level) {
		t.Log.Log(t.ctx, level, "answered a traced call", "operation", t.kind.String(), "took", took, "outcome", word)
	}
}

// serverFaults are the failures that neither a client's mistake nor an ordinary change of routes explains.
var serverFaults = map[meter.Outcome]bool{
	kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE: true, kaisov1.ErrorCode_ERROR_CODE_OVERLOADED: true,
	kaisov1.ErrorCode_ERROR_CODE_NO_SPACE: true, kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED: true,
	kaisov1.ErrorCode_ERROR_CODE_CORRUPT: true, kaisov1.ErrorCode_ERROR_CODE_INTERNAL: true,
}
