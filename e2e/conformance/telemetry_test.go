package conformance_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"testing"

	metricsservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/e2e/rig"
)

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	callersSpan  = "b7ad6b7169203331"
	tracedSteps  = `
- {op: connect, rootTraceRatio: 1.5, fails: invalid}
- {op: connect}
- {op: connect, client: quiet, rootTraceRatio: 0}
- do: script
  lines:
    - {reply: {error: {code: ERROR_CODE_OVERLOADED, outcome: OUTCOME_NOT_APPLIED, retry: RETRY_AFTER_BACKOFF}}}
    - &put {reply: {put: {version: 1}}}
    - *put
    - {reply: {get: {}}}
    - {reply: {error: {code: ERROR_CODE_CONDITION_FAILED, outcome: OUTCOME_NOT_APPLIED, message: secret is there}}}
    - {reply: {multiGet: {results: [{}, {error: {code: ERROR_CODE_CORRUPT}}]}}}
    - {reply: {deleteRange: {resume: {token: dG9rZW4=}}}}
    - {reply: {deleteRange: {}}}
    - {reply: {increment: {version: 1}}}
- {op: put, client: quiet, key: secret, value: secret, traceparent: 00-` + callersTrace + `-` + callersSpan + `-01}
- {op: put, key: secret, traceparent: 00-` + callersTrace + `-` + callersSpan + `-00}
- {op: get, key: secret, fails: notFound}
- {op: delete, key: secret, ifAbsent: true, fails: conditionFailed}
- {op: multiGet, keys: [secret, secret2]}
- {op: deleteRange, prefix: secret}
- {op: hammer, client: quiet, key: secret, threads: 10, times: 100}
- {op: close, client: quiet}
`
)

// TestTelemetry holds every SDK to the same spans and metrics.
func TestTelemetry(t *testing.T) {
	t.Parallel()
	var steps []step
	rig.Must(t, yaml.Unmarshal([]byte(tracedSteps), &steps))
	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			agent, got, server := &scriptedAgent{}, &exports{points: object{}}, grpc.NewServer()
			traceservice.RegisterTraceServiceServer(server, spanReceiver{exports: got})
			metricsservice.RegisterMetricsServiceServer(server, metricReceiver{exports: got})
			environment := []string{"OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + serve(t, server)}
			// The driver exits with this subtest, and exports what it has.
			if t.Run("calls", func(t *testing.T) {
				all := newDrivers(t)
				all.environment = environment
				(&run{t: t, drivers: all, language: language, stage: agent, mixed: true}).play(testCase{Steps: steps})
			}) {
				got.check(t, agent)
			}
		})
	}
}

func (e *exports) check(t *testing.T, agent *scriptedAgent) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if bytes.Contains(e.encoded, []byte("secret")) {
		t.Error("a key or a value was exported")
	}
	_, port, _ := net.SplitHostPort(agent.endpoint)
	common := func(operation string) string {
		return "db.namespace=default db.operation.name=" + operation + " db.system.name=kaiso"
	}
	span := func(operation, status, parent, more string) object {
		return object{"matches": fmt.Sprintf(`^%s default SPAN_KIND_CLIENT STATUS_CODE_%s %s\[%s%s`, operation, status, parent, common(operation), more)}
	}
	server := " server.address=127.0.0.1 server.port=" + port + "]"
	put, deleteRange := span("put", "UNSET", callersTrace+callersSpan, server), span("delete_range", "UNSET", "", server)
	wanted := []any{
		put, put, "", span("get", "UNSET", "", server), span("delete", "ERROR", "", " error.type=condition_failed"+server),
		span("multi_get", "ERROR", "", " error.type=corrupt"), deleteRange, deleteRange, "",
	}

	// Each attempt must carry the ID of the span that is wanted, or none.
	spans := object{}
	for _, s := range e.spans {
		parent := hex.EncodeToString(s.ParentSpanId)
		if parent != "" {
			parent = hex.EncodeToString(s.TraceId) + parent
		}
		id := base64.StdEncoding.EncodeToString(slices.Concat(s.TraceId, s.SpanId))
		spans[id] = fmt.Sprintf("%s %v %v %s%s", s.Name, s.Kind, s.GetStatus().GetCode(), parent, attributesOf(s.Attributes))
	}
	var carried []any
	unnamed := maps.Clone(spans)
	for _, call := range agent.act(t, "inspect", nil)["calls"].([]any)[:len(wanted)] {
		id, _ := call.(object)["traceParent"].(string)
		carried = append(carried, cmp.Or(spans[id], any(id)))
		delete(unnamed, id)
	}
	if err := mismatch("the attempts' spans", wanted, carried); err != nil || len(unnamed) > 0 {
		t.Errorf("%v; no attempt names these: %v", err, unnamed)
	}

	rig.Must(t, mismatch("the metrics", object{
		"kaiso.client.calls {call} [" + common("put") + "]":                                2,
		"kaiso.client.calls {call} [" + common("get") + "]":                                1,
		"kaiso.client.calls {call} [" + common("delete") + " error.type=condition_failed]": 1,
		"kaiso.client.calls {call} [" + common("multi_get") + " error.type=corrupt]":       1,
		"kaiso.client.calls {call} [" + common("delete_range") + "]":                       object{"above": 0},
		"kaiso.client.calls {call} [" + common("increment") + "]":                          1000,
		"kaiso.client.retries {attempt} [" + common("put") + "]":                           1,
		// It fails by chance once in 10^13 runs.
		"kaiso.client.call.duration s [" + common("increment") + "]": object{"above": 0, "below": 200},
	}, e.points))
}

// exports is what a driver has sent by OTLP.
type exports struct {
	mu      sync.Mutex
	encoded []byte
	spans   []*tracev1.Span
	// points has the latest sum, or count of a histogram, by name, unit and attributes.
	points object
}

type spanReceiver struct {
	traceservice.UnimplementedTraceServiceServer
	*exports
}

func (r spanReceiver) Export(_ context.Context, request *traceservice.ExportTraceServiceRequest) (*traceservice.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.encoded = append(r.encoded, must(proto.Marshal(request))...)
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			if scope.GetScope().GetName() == "dev.kaiso" {
				r.spans = append(r.spans, scope.Spans...)
			}
		}
	}
	return &traceservice.ExportTraceServiceResponse{}, nil
}

type metricReceiver struct {
	metricsservice.UnimplementedMetricsServiceServer
	*exports
}

func (r metricReceiver) Export(_ context.Context, request *metricsservice.ExportMetricsServiceRequest) (*metricsservice.ExportMetricsServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.encoded = append(r.encoded, must(proto.Marshal(request))...)
	for _, resource := range request.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, metric := range scope.Metrics {
				name := metric.Name + " " + metric.Unit + " "
				for _, point := range metric.GetSum().GetDataPoints() {
					r.points[name+attributesOf(point.Attributes)] = point.GetAsInt()
				}
				for _, point := range metric.GetHistogram().GetDataPoints() {
					r.points[name+attributesOf(point.Attributes)] = point.Count
				}
			}
		}
	}
	return &metricsservice.ExportMetricsServiceResponse{}, nil
}

func attributesOf(attributes []*commonv1.KeyValue) string {
	var pairs []string
	for _, attribute := range attributes {
		var value any = attribute.Value.GetStringValue()
		if value == "" {
			value = attribute.Value.GetIntValue()
		}
		pairs = append(pairs, fmt.Sprintf("%s=%v", attribute.Key, value))
	}
	slices.Sort(pairs)
	return fmt.Sprint(pairs)
}
