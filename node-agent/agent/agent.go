// Package agent runs a node agent: storage, shards, the API and the link to the cluster.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/beat"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/telemetry"
	"kaiso.dev/kaiso/node-agent/api"
	"kaiso.dev/kaiso/node-agent/control"
	"kaiso.dev/kaiso/node-agent/host"
	"kaiso.dev/kaiso/node-agent/scheduling"
	"kaiso.dev/kaiso/node-agent/store"
)

const (
	eventsEvery  = time.Second
	maxTickEvery = time.Minute
	resignWithin = 2 * time.Second
)

// Agent is a running agent.
type Agent struct {
	address string
	stop    context.CancelFunc
	wait    func() error
}

// Start returns once the agent accepts calls. A nil log discards the lines.
func Start(config Config, log *slog.Logger) (_ *Agent, err error) {
	log = telemetry.WithTraceIDs(cmp.Or(log, slog.New(slog.DiscardHandler)))
	if fault := config.check(); fault != nil {
		return nil, fmt.Errorf("%s: %s", fault.field, fault.problem)
	}
	storage, err := config.storage()
	if err != nil {
		return nil, err
	}
	// Bind first, so that a busy port leaves the tiers untouched.
	listener, err := listen("listen", cmp.Or(config.Listen, defaultListen))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			listener.Close()
		}
	}()
	address := listener.Addr().String()
	config.Advertise = cmp.Or(config.Advertise, address)
	var keyring *certs.Keyring
	if advertised, _, _ := splitAddress(config.Advertise); config.secure() {
		if keyring, err = certs.OpenServer(config.TLS, certs.Node, advertised, log); err != nil {
			return nil, fmt.Errorf("tls: %w", err)
		}
	}
	// Before the tiers open, which may take long: probes must find the process alive meanwhile.
	exports, err := startTelemetry(config, keyring, log)
	if err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	go keyring.Watch(ctx)
	open := func() (*parts, error) { return openParts(config, storage, keyring, log) }
	opened, err := open()
	if err != nil && !deviceFailed(err) {
		stop()
		exports.Close()
		return nil, err
	}
	stopped := make(chan error, 1)
	go func(err error) {
		if err != nil {
			opened, err = awaitDevices(ctx, listener, keyring, err, open, log)
		}
		if opened == nil {
			listener.Close()
			exports.Close()
		} else {
			log.Info("serving", "address", address, "advertise", config.Advertise)
			err = serve(ctx, config, listener, opened, exports, log)
			exports.Close()
			opened.shards.Close()
			forwardEvents(opened.node, log)
			opened.node.Close()
		}
		stop()
		log.Info("stopped")
		stopped <- err
	}(err)
	return &Agent{address: address, stop: stop, wait: sync.OnceValue(func() error { return <-stopped })}, nil
}

// parts is what an agent holds open.
type parts struct {
	node    *store.Node
	shards  *host.Host
	grants  *grants
	keyring *certs.Keyring
}

func openParts(config Config, storage store.Config, keyring *certs.Keyring, log *slog.Logger) (*parts, error) {
	node, err := store.Open(storage)
	if err != nil {
		return nil, fmt.Errorf("open the tiers: %w", err)
	}
	forwardEvents(node, log)
	alone := len(config.Etcd.Endpoints) == 0
	grants, err := loadGrants(node, alone)
	if err != nil {
		node.Close()
		return nil, err
	}
	shards, err := host.Open(node, host.Options{
		Endpoint: config.Advertise, Zone: config.Zone, Alone: alone, Keyring: keyring,
		LogBytes: uint64(config.Replication.LogSize), SnapshotBytesPerSecond: uint64(config.Replication.SnapshotRate),
		ScrubBytesPerSecond: uint64(config.Replication.ScrubRate),
		WriteBytes:          config.Memory.parts().writeBytes(), SessionBytes: config.Memory.parts().sessionBytes(),
		Now: time.Now, TickEvery: config.Engine.tickEvery(), Log: log,
	})
	if err != nil {
		node.Close()
		return nil, err
	}
	return &parts{node, shards, grants, keyring}, nil
}

// Address is the host and port that the agent listens on.
func (a *Agent) Address() string { return a.address }

// Close answers the calls in progress, ends open streams and releases the tiers.
// It may be called more than once.
func (a *Agent) Close() {
	a.stop()
	_ = a.wait() // Wait reports it.
}

// Wait returns once the agent has stopped: nil after Close, or else why it could not go on.
func (a *Agent) Wait() error { return a.wait() }

func listen(field, address string) (*net.TCPListener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("another program already listens on %s: stop it, or set %s to another port", address, field)
	} else if err != nil {
		return nil, fmt.Errorf("%w: set %s to an address of this machine", err, field)
	}
	return listener.(*net.TCPListener), nil
}

// serve runs until the context ends or a part fails.
func serve(ctx context.Context, config Config, listener net.Listener, p *parts, exports *telemetry.Telemetry, log *slog.Logger) error {
	node, shards := p.node, p.shards
	tasks, ctx := errgroup.WithContext(ctx)
	untilStopped := func(run func() error) {
		tasks.Go(func() error {
			if err := run(); ctx.Err() == nil {
				return err
			}
			return nil
		})
	}
	guard := &access.Guard{Keyring: p.keyring, Needs: api.Needs, Table: p.grants.table.Load, IsAction: api.IsAction, Log: log}
	server := api.NewServer(shards, config.Memory.parts().clientLimits(), slices.Insert(guard.ServerOptions(), 0, exports.Actions(api.IsAction))...)
	if !config.KeepSchedulingPolicy {
		server.FollowLoad(scheduling.New().Follow)
	}
	if exports.Traced() {
		tasks.Go(p.trace(ctx, server, exports.Tracer(), config.Tiers, log))
	}
	exports.Observe(func(b *telemetry.Batch) { p.describe(b, server.Calls()) })
	exports.SetReady(true)
	untilStopped(func() error { return server.Serve(listener) })
	if len(config.Etcd.Endpoints) > 0 {
		untilStopped(func() error {
			return control.Run(ctx, control.Options{
				EtcdEndpoints: config.Etcd.Endpoints, Endpoint: config.Advertise, Keyring: p.keyring, SetPrincipals: p.grants.set,
				Name: config.nodeName(), Zone: config.Zone, Labels: config.Labels,
				Storage: node, Shards: shards, Calls: server.Calls(), Log: log,
			})
		})
	}
	for {
		select {
		case <-time.After(beat.Next(eventsEvery)):
			forwardEvents(node, log)
		case <-ctx.Done():
			log.Info("stopping")
			exports.SetReady(false)
			resigning, cancel := context.WithTimeout(context.Background(), resignWithin)
			shards.Resign(resigning)
			cancel()
			server.Stop()
			return tasks.Wait()
		}
	}
}

func forwardEvents(node *store.Node, log *slog.Logger) {
	events, err := node.DrainEvents()
	if err != nil {
		log.Warn("cannot read the storage library's events", "error", err)
	}
	for _, event := range events {
		log.Log(context.Background(), logLevels[event.Level], event.Message, "source", "storage")
	}
}

// tickEvery keeps an idle shard's time close enough to the clock to honour ReclaimWithin.
func (e Engine) tickEvery() time.Duration {
	return min(cmp.Or(e.ReclaimWithin/4, maxTickEvery), maxTickEvery)
}
