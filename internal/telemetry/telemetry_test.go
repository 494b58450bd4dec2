package telemetry

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"kaiso.dev/kaiso/internal/operation"
)

// setEnvironment leaves only these OTEL_* variables, given as NAME=VALUE without the prefix.
func setEnvironment(t *testing.T, variables string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

// No exporter is made here, so nothing is sent.
func TestSignalsAreExportedOnlyWhenAskedFor(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://collector.invalid "
	for _, c := range []struct{ variables, traces, metrics, complaint string }{
		{"", "", "", ""},
		{"SERVICE_NAME=a EXPORTER_OTLP_PROTOCOL=grpc", "", "", ""},
		{endpoint, overHTTP, overHTTP, ""},
		{endpoint + "SDK_DISABLED=TRUE", "", "", ""},
		{endpoint + "TRACES_EXPORTER=none EXPORTER_OTLP_PROTOCOL=grpc", "", overGRPC, ""},
		{endpoint + "EXPORTER_OTLP_TRACES_PROTOCOL=grpc", overGRPC, overHTTP, ""},
		{"METRICS_EXPORTER=otlp", "", overHTTP, ""},
		{"EXPORTER_OTLP_TRACES_ENDPOINT=https://collector.invalid/v1/traces", overHTTP, "", ""},
		{"TRACES_EXPORTER=zipkin", "", "", "OTEL_TRACES_EXPORTER is \"zipkin\""},
		{"EXPORTER_OTLP_ENDPOINT=collector.invalid:4317", "", "", "OTEL_EXPORTER_OTLP_ENDPOINT is not a URL"},
		{endpoint + "EXPORTER_OTLP_PROTOCOL=http/json", "", "", "use http/protobuf or grpc"},
	} {
		setEnvironment(t, c.variables)
		traces, err := protocolOf("TRACES")
		metrics, _ := protocolOf("METRICS")
		if traces != c.traces || metrics != c.metrics || (err == nil) != (c.complaint == "") || err != nil && !strings.Contains(err.Error(), c.complaint) {
			t.Errorf("%q gives traces %q, metrics %q and the error %v", c.variables, traces, metrics, err)
		}
	}
}

func TestEndpoint(t *testing.T) {
	setEnvironment(t, "")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	process, err := Start(Options{Service: "test", Listener: listener, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer process.Close()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	expect := func(path string, status int, lines ...string) string {
		t.Helper()
		response, err := client.Get("http://" + listener.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != status {
			t.Fatalf("%s gives %s, %v", path, response.Status, err)
		}
		for _, line := range lines {
			if !bytes.Contains(body, []byte("\n"+line+"\n")) {
				t.Errorf("%s lacks the line %s", path, line)
			}
		}
		return string(body)
	}
	expect("/healthz", http.StatusOK)
	expect("/readyz", http.StatusServiceUnavailable)
	expect("/metrics", http.StatusOK, "kaiso_process_ready 0")

	process.SetReady(true)
	process.Observe(func(b *Batch) {
		for _, total := range []float64{2, 3} {
			b.Count(NewCounter("sent", "By", "Bytes."), total, State.String(`"a"`))
		}
		buckets := make([]uint64, len(operation.Bounds)+1)
		buckets[1], buckets[len(operation.Bounds)] = 2, 1
		b.Durations(NewHistogram("wait", "Waits."), buckets, 60)
		for i := range maxSeries + 6 {
			b.Gauge(NewGauge("many", "{thing}", "Things."), 1, State.String(strconv.Itoa(i)))
		}
	})
	expect("/readyz", http.StatusOK)
	page := expect("/metrics", http.StatusOK, "kaiso_process_ready 1", `sent_bytes_total{kaiso_state="\"a\""} 5`,
		`wait_seconds_bucket{le="0.00025"} 2`, "wait_seconds_count 3", "wait_seconds_sum 60", `many{otel_metric_overflow="true"} 7`)
	if series := strings.Count(page, "\nmany{"); series != maxSeries {
		t.Errorf("a metric has %d series, and its bound is %d", series, maxSeries)
	}
}

func TestHeldConnectionsDoNotKeepAProbeOut(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	e, err := newEndpoint(&Telemetry{options: Options{Log: slog.New(slog.DiscardHandler)}})
	if err != nil {
		t.Fatal(err)
	}
	e.server.ReadTimeout = 0 // Nothing but the limit ends a connection.
	go e.serve(listener, nil)
	defer e.server.Close()
	held := make([]net.Conn, maxConnections)
	for i := range held {
		if held[i], err = net.Dial("tcp", listener.Addr().String()); err != nil {
			t.Fatal(err)
		}
		defer held[i].Close()
	}
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + listener.Addr().String() + "/healthz")
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	_ = held[0].SetReadDeadline(time.Now().Add(time.Minute)) // The read tells of a failure.
	if _, err := held[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection gives %v", err)
	}
}

func TestLogLinesNameTheirSpan(t *testing.T) {
	var lines strings.Builder
	log := WithTraceIDs(slog.New(slog.NewTextHandler(&lines, nil))).With("shard", 1)
	span := operation.ParentOf([]byte("0123456789abcdefABCDEFGH"))
	log.InfoContext(t.Context(), "untraced")
	log.InfoContext(trace.ContextWithSpanContext(t.Context(), span), "traced")
	want := "msg=traced shard=1 trace_id=30313233343536373839616263646566 span_id=4142434445464748\n"
	if !strings.Contains(lines.String(), "msg=untraced shard=1\n") || !strings.HasSuffix(lines.String(), want) {
		t.Errorf("the log is:\n%s", &lines)
	}
}
