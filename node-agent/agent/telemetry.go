package agent

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"kaiso.dev/kaiso/internal/beat"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/telemetry"
	"kaiso.dev/kaiso/node-agent/api"
)

// logTierEvery is how often traces learn where the scheme has put the commit log.
const logTierEvery = 2 * time.Second

// nodeName is only for people, and may be empty.
func (c Config) nodeName() string {
	hostname, _ := os.Hostname()
	return cmp.Or(c.Name, hostname)
}

func startTelemetry(config Config, keyring *certs.Keyring, log *slog.Logger) (*telemetry.Telemetry, error) {
	options := telemetry.Options{
		Service: "kaiso-agent", Instance: config.Advertise, Labels: []attribute.KeyValue{telemetry.NodeName.String(config.nodeName())},
		Keyring: keyring, Log: log,
	}
	if config.Metrics.Listen != "" {
		listener, err := listen("metrics.listen", config.Metrics.Listen)
		if err != nil {
			return nil, err
		}
		options.Listener = listener
	}
	return telemetry.Start(options)
}

// trace has a server that does not serve yet continue clients' traces. The result must run beside it, until ctx ends.
func (p *parts) trace(ctx context.Context, server *api.Server, tracer trace.Tracer, tiers []Tier, log *slog.Logger) (keepCurrent func() error) {
	var logTier atomic.Value
	refresh := func() {
		report, _ := p.node.Report() // The link to etcd reports a failure.
		logTier.Store(report.GetScheme().GetLogTier())
	}
	refresh()
	tracing := api.Tracing{Tracer: tracer, LogTier: func() string { return logTier.Load().(string) }, Log: log}
	for _, tier := range tiers {
		tracing.Tiers = append(tracing.Tiers, tier.Name)
	}
	server.Trace(tracing)
	return func() error {
		for ; ; refresh() {
			select {
			case <-time.After(beat.Next(logTierEvery)):
			case <-ctx.Done():
				return nil
			}
		}
	}
}
