// Package kaiso is the Go client of Kaiso, a key-value service on tiered storage.
//
// A [Client] holds the connections, and a [Keyspace] makes the calls. Both are safe
// for any number of goroutines, and calls that wait at the same moment share a message,
// so a program needs one Client.
//
// A call has one deadline, its context's or else [Config.Timeout], for routing,
// backoff and every attempt. A write is resent where that can help, and applies once.
// A failed write changed nothing unless its error matches [ErrMayHaveApplied].
//
// No call keeps its arguments after it returns, and the caller owns what it returns.
package kaiso

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"kaiso.dev/kaiso/internal/operation"
	"kaiso.dev/kaiso/internal/routing"
)

const (
	defaultTimeout     = 10 * time.Second
	defaultMaxInFlight = 1024
	smallCallsPerBulk  = 16
)

// Config says how to reach a cluster.
type Config struct {
	// Endpoints are agents, as HOST:PORT. Any one of them leads to the rest.
	Endpoints []string
	// Timeout bounds a call whose context has no deadline. Zero means 10 seconds.
	Timeout time.Duration
	// MaxInFlight bounds the small calls under way to each agent, and a sixteenth of it
	// bounds the bulk ones. Further calls wait, within their deadline. Zero means 1,024.
	MaxInFlight int
	// LowPriority marks every call as bulk work, which a busy agent refuses before any other.
	LowPriority bool

	// TLS checks agents against the system's CAs. Any of the next four fields turns it on too.
	TLS bool
	// CAFile holds the CAs to trust in place of the system's. CertFile and KeyFile identify the client.
	// All are PEM, and are read again for each connection; while they are bad, the last good ones are used.
	CAFile, CertFile, KeyFile string
	// ServerName is what agents' certificates must be for. Empty means the host of each.
	ServerName string
	// Token identifies the client, in place of any certificate. It needs TLS.
	Token Token

	// TracerProvider and MeterProvider are OpenTelemetry's. Nil means the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// A call is traced if its context has a sampled span. RootTraceRatio, from 0 to 1, is the share of
	// the calls with no span at all that begin a trace, if the provider's sampler agrees.
	RootTraceRatio float64
}

// Client is a connection to one cluster.
type Client struct {
	config  Config
	session session
	dialing []grpc.DialOption
	tracer  trace.Tracer
	meters  *meters

	// lifetime ends at Close.
	lifetime   context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	mu        sync.Mutex
	agents    map[string]*agent
	keyspaces map[string]*Keyspace
	// cluster holds the endpoints in the latest routes. It is nil until an agent has answered.
	cluster []string
}

// New checks the configuration and returns a client, which connects at its first call.
func New(config Config) (*Client, error) {
	if len(config.Endpoints) == 0 {
		return nil, newError(ErrInvalid, "no endpoint is given: name an agent as HOST:PORT")
	}
	for _, endpoint := range config.Endpoints {
		_, port, splitErr := net.SplitHostPort(endpoint)
		if _, portErr := strconv.ParseUint(port, 10, 16); splitErr != nil || portErr != nil {
			return nil, newError(ErrInvalid, "endpoint %q is not of the form HOST:PORT, such as 127.0.0.1:7400", endpoint)
		}
	}
	if config.Timeout < 0 || config.MaxInFlight < 0 {
		return nil, newError(ErrInvalid, "Timeout and MaxInFlight must not be negative")
	}
	if !(config.RootTraceRatio >= 0 && config.RootTraceRatio <= 1) {
		return nil, newError(ErrInvalid, "RootTraceRatio is %v: give a share from 0 to 1", config.RootTraceRatio)
	}
	dialing, err := config.dialOptions()
	if err != nil {
		return nil, newError(ErrInvalid, "%v", err)
	}
	config.Token = "" // Printing a Client would show it.
	config.Endpoints = slices.Clone(config.Endpoints)
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	config.MaxInFlight = cmp.Or(config.MaxInFlight, defaultMaxInFlight)

	c := &Client{config: config, session: newSession(), dialing: dialing, agents: map[string]*agent{}, keyspaces: map[string]*Keyspace{}}
	c.tracer = cmp.Or(config.TracerProvider, otel.GetTracerProvider()).Tracer(operation.Scope)
	c.meters = metersOf(cmp.Or(config.MeterProvider, otel.GetMeterProvider()))
	c.lifetime, c.stop = context.WithCancel(context.Background())
	return c, nil
}

// Keyspace returns the keyspace of this name; "" means "default". Whether it exists
// shows at its first call.
func (c *Client) Keyspace(name string) *Keyspace {
	name = cmp.Or(name, routing.DefaultKeyspace)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keyspaces[name] == nil {
		c.keyspaces[name] = &Keyspace{client: c, name: name, counts: c.meters.countsOf(name)}
	}
	return c.keyspaces[name]
}

// Close fails the calls under way with ErrClosed, closes the connections and ends the
// client's goroutines. It may be called again, and always returns nil.
func (c *Client) Close() error {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.goroutines.Wait()
	return nil
}

// spawn runs work in a goroutine that Close waits for. It reports false after Close.
func (c *Client) spawn(work func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lifetime.Err() != nil {
		return false
	}
	c.goroutines.Go(work)
	return true
}
