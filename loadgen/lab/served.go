package lab

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"kaiso.dev/kaiso/loadgen/devcluster"
	"kaiso.dev/kaiso/loadgen/peers"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/target"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	lookEvery = 25 * time.Millisecond
	// restPatience bounds the wait for table files to rest.
	restPatience    = 5 * time.Minute
	leastTableBytes = 16 << 10
)

// served is Kaiso as `kaiso dev` runs it, or a peer. No API tells of their background work,
// so it is read off their table files.
type served struct {
	runner.Store
	cluster *devcluster.Cluster // Nil for a peer.
	stop    func()
	callers int
	tiers   []store.Tier
	// observer is nil unless the side is Observed.
	observer *observer
	// quiet is how long its table files must rest for it to count as idle.
	quiet time.Duration
}

func (l *Lab) startServed(ctx context.Context, side *Side) (*served, error) {
	dir := filepath.Join(l.Slow.Path, side.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// Quiet for longer than the agent takes to plan again.
	s := &served{tiers: side.config.Tiers, quiet: l.span(2 * time.Second), callers: serviceCallers}
	return s, l.Console.Wait("starting "+side.Name, func() (err error) {
		if side.Peer != "" {
			server, err := side.Peer.Start(ctx, peers.Options{
				Dir: s.tiers[0].Devices[0].Path, Members: side.Nodes, Callers: serviceCallers, Engine: side.config,
			})
			if err == nil {
				s.Store, s.stop = server, server.Stop
			}
			return err
		}
		if side.Observed {
			if s.observer, err = startObserver(ctx); err != nil {
				return err
			}
		}
		options := s.observer.options()
		options.MemoryBudget = side.MemoryBudget
		if side.Secure {
			options.Flags = []string{"--secure"}
		}
		cluster, err := options.Start(ctx, dir, side.Nodes, side.config)
		if err != nil {
			s.observer.close()
			return err
		}
		s.cluster, s.Store, s.callers = cluster, target.Remote{Keyspace: cluster.Keyspace}, 4*serviceCallers
		s.stop = func() {
			cluster.Stop()
			s.observer.close()
		}
		return nil
	})
}

// Cluster is for a side that runs as `kaiso dev`.
func (s *Side) Cluster() *devcluster.Cluster { return s.backend.(*served).cluster }

// profileTiers measures in process the devices that no earlier side has, since agents that
// share a device would spoil each other's profiles.
func (l *Lab) profileTiers(ctx context.Context, tiers []Tier) error {
	for _, tier := range tiers {
		if l.profiles[tier.device()] == nil && !l.Quick {
			profiler := &Setup{Name: "profiler", Tiers: tiers}
			if _, err := l.Open(ctx, profiler); err != nil {
				return err
			}
			return l.Retain(func(setup *Setup) bool { return setup != profiler })
		}
	}
	return nil
}

func (*served) Report() (*kaisov1.StorageReport, error) { return &kaisov1.StorageReport{}, nil }
func (s *served) loaders() int                          { return s.callers }
func (*served) withoutDelays(work func() error) error   { return work() }
func (*served) flush() error                            { return nil }
func (s *served) close()                                { s.stop() }

func (s *served) settle(ctx context.Context) error {
	_, err := s.drain(ctx)
	return err
}

// drain returns the time until the last change, without the rest that shows it to be the last.
func (s *served) drain(ctx context.Context) (time.Duration, error) {
	start, listing := time.Now(), s.tables()
	changed := start
	for time.Since(changed) < s.quiet {
		if time.Since(start) > restPatience {
			return 0, fmt.Errorf("its table files still change after %s without calls", restPatience)
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(lookEvery):
		}
		if now := s.tables(); now != listing {
			listing, changed = now, time.Now()
		}
	}
	return changed.Sub(start), nil
}

// tables lists the table files with their sizes. One that vanishes meanwhile is left out. So is a tiny one, such as
// a shard's state: moving it is no debt, but the wait for that move would count as one.
func (s *served) tables() string {
	var listing []byte
	for _, tier := range s.tiers {
		_ = filepath.Walk(tier.Devices[0].Path, func(path string, info fs.FileInfo, err error) error {
			if err == nil && filepath.Ext(path) == ".sst" && info.Size() >= leastTableBytes {
				listing = fmt.Appendln(listing, path, info.Size())
			}
			return nil
		})
	}
	return string(listing)
}
