package telemetry

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"

	"kaiso.dev/kaiso/internal/certs"
)

const (
	maxConnections = 128
	maxScrapes     = 4
	maxHeaderBytes = 16 << 10
	// requestWithin also ends idle connections.
	requestWithin  = 5 * time.Second
	responseWithin = 30 * time.Second
)

// endpoint is the HTTP server for Prometheus and for probes.
type endpoint struct {
	reader *otelprometheus.Exporter
	server *http.Server
}

func newEndpoint(t *Telemetry) (*endpoint, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithProducer(producer{t}), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, fmt.Errorf("set up the Prometheus endpoint: %w", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if t.ready.Load() {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "not serving calls: the log says why", http.StatusServiceUnavailable)
		}
	})
	return &endpoint{reader, &http.Server{
		Handler: routes, MaxHeaderBytes: maxHeaderBytes, ReadTimeout: requestWithin, WriteTimeout: responseWithin,
		// Anyone can fail a handshake, as often as they like.
		ErrorLog: slog.NewLogLogger(t.options.Log.Handler(), slog.LevelDebug),
	}}, nil
}

func (e *endpoint) serve(listener net.Listener, keyring *certs.Keyring) {
	_ = e.server.Serve(keyring.ServeHTTPS(&yieldingListener{Listener: listener})) // Close ends it.
}

// yieldingListener bounds its connections by closing the oldest. Were a new one to wait, anyone
// could have the process restarted, by holding connections while its liveness probes time out.
type yieldingListener struct {
	net.Listener
	mu   sync.Mutex
	open []*yieldingConn // Oldest first.
}

type yieldingConn struct {
	net.Conn
	listener *yieldingListener
}

func (l *yieldingListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) == maxConnections {
		l.open[0].Conn.Close()
		l.open = slices.Delete(l.open, 0, 1)
	}
	c := &yieldingConn{socket, l}
	l.open = append(l.open, c)
	return c, nil
}

func (c *yieldingConn) Close() error {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, func(open *yieldingConn) bool { return open == c })
	return c.Conn.Close()
}
