package telemetry_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	collectormetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collectortrace "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/e2e/rig"
)

// receiver takes OTLP over gRPC and over HTTP.
type receiver struct {
	grpcURL, httpURL string

	mu      sync.Mutex
	spans   []span
	metrics map[[2]string]bool // By service and name.
	encoded strings.Builder
}

// span has its IDs in hexadecimal.
type span struct {
	service, name, trace, id, parent string
	attributes                       map[string]string
}

type traceService struct {
	collectortrace.UnimplementedTraceServiceServer
	*receiver
}

type metricsService struct {
	collectormetrics.UnimplementedMetricsServiceServer
	*receiver
}

func startReceiver(t *testing.T) *receiver {
	r := &receiver{metrics: map[[2]string]bool{}}
	traces, metrics := traceService{receiver: r}, metricsService{receiver: r}

	listener, err := net.Listen("tcp", rig.Host+":0")
	rig.Must(t, err)
	server := grpc.NewServer()
	collectortrace.RegisterTraceServiceServer(server, traces)
	collectormetrics.RegisterMetricsServiceServer(server, metrics)
	go func() { _ = server.Serve(listener) }() // Stop ends it.
	t.Cleanup(server.Stop)

	routes := http.NewServeMux()
	routes.Handle("POST /v1/traces", overHTTP(traces.Export))
	routes.Handle("POST /v1/metrics", overHTTP(metrics.Export))
	web := httptest.NewServer(routes)
	t.Cleanup(web.Close)
	r.grpcURL, r.httpURL = "http://"+listener.Addr().String(), web.URL
	return r
}

func overHTTP[Request, Response any](export func(context.Context, *Request) (Response, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := new(Request)
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = proto.Unmarshal(body, any(request).(proto.Message))
		}
		if err == nil {
			_, err = export(r.Context(), request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

func textOf(attributes []*common.KeyValue) map[string]string {
	texts := map[string]string{}
	for _, attribute := range attributes {
		texts[attribute.Key] = attribute.Value.GetStringValue()
	}
	return texts
}

// keep leaves r.mu locked.
func (r *receiver) keep(request proto.Message) {
	encoded, _ := proto.Marshal(request) // It has just been decoded.
	r.mu.Lock()
	r.encoded.Write(encoded)
}

func (s traceService) Export(_ context.Context, request *collectortrace.ExportTraceServiceRequest) (*collectortrace.ExportTraceServiceResponse, error) {
	s.keep(request)
	defer s.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		service := textOf(resource.Resource.GetAttributes())["service.name"]
		for _, scope := range resource.ScopeSpans {
			for _, got := range scope.Spans {
				s.spans = append(s.spans, span{
					service, got.Name, hex.EncodeToString(got.TraceId), hex.EncodeToString(got.SpanId), hex.EncodeToString(got.ParentSpanId), textOf(got.Attributes),
				})
			}
		}
	}
	return &collectortrace.ExportTraceServiceResponse{}, nil
}

func (s metricsService) Export(_ context.Context, request *collectormetrics.ExportMetricsServiceRequest) (*collectormetrics.ExportMetricsServiceResponse, error) {
	s.keep(request)
	defer s.mu.Unlock()
	for _, resource := range request.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, metric := range scope.Metrics {
				s.metrics[[2]string{textOf(resource.Resource.GetAttributes())["service.name"], metric.Name}] = true
			}
		}
	}
	return &collectormetrics.ExportMetricsServiceResponse{}, nil
}

func (r *receiver) metric(service, name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.metrics[[2]string{service, name}] {
		return fmt.Errorf("%s has not sent %s", service, name)
	}
	return nil
}

func (r *receiver) holds(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.encoded.String(), text)
}

// step is a span that is wanted. An attribute, if it is given, must have one of the values.
type step struct {
	service, name, attribute string
	values                   []string
}

// await returns the first chain of spans that takes the steps, each span the child of the one before.
// The first has this parent, unless that is empty.
func (r *receiver) await(t *testing.T, parent string, steps ...step) (chain []span) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint("the spans ", steps), func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if chain = r.find(span{id: parent}, steps); chain == nil {
			return fmt.Errorf("they are not among %v", r.spans)
		}
		return nil
	})
	return chain
}

func (r *receiver) find(parent span, steps []step) []span {
	if len(steps) == 0 {
		return []span{}
	}
	for _, s := range r.spans {
		if want := steps[0]; s.service != want.service || s.name != want.name ||
			want.attribute != "" && !slices.Contains(want.values, s.attributes[want.attribute]) ||
			parent.id != "" && s.parent != parent.id || parent.trace != "" && s.trace != parent.trace {
			continue
		}
		if rest := r.find(s, steps[1:]); rest != nil {
			return append([]span{s}, rest...)
		}
	}
	return nil
}
