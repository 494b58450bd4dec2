// Package peers runs the other key-value servers that Kaiso is compared with, on loopback,
// and drives each through its usual Go client.
package peers

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"kaiso.dev/kaiso/internal/loopback"
	"kaiso.dev/kaiso/loadgen/child"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/node-agent/store"
)

const (
	probeTimeout = time.Second
	callTimeout  = time.Minute // A benchmark measures a write stall; it does not fail on one.
)

// Kind is the name of a peer's program.
type Kind string

// The peers.
const (
	Etcd    Kind = "etcd"
	Kvrocks Kind = "kvrocks"
)

// Program finds the peer in the checkout that the running program was built in.
func (k Kind) Program() (string, error) {
	program, err := child.Beside(filepath.Join("../.toolchain/peers/bin", string(k)))
	if err != nil {
		return "", fmt.Errorf("%s is missing: run `make peers`, or leave its rows out with --only: %w", k, err)
	}
	return program, nil
}

// Options describe a peer. Its writes are always synced.
type Options struct {
	Dir     string
	Members int // Of etcd.
	Callers int
	// QuotaBytes is etcd's. 0 means the most that it advises.
	QuotaBytes uint64
	// Engine gives Kvrocks its memory, threads and sizes.
	Engine store.Config
}

// client is what differs between the peers' sessions.
type client interface {
	Get(ctx context.Context, key []byte) (value []byte, found bool, err error)
	Put(ctx context.Context, key, value []byte) error
	Close() error
}

// Server is a running peer. It is its own session, since both clients serve any number of goroutines.
type Server struct {
	client
	processes []*child.Process
	releases  []func() // Of its ports.
	// Endpoints are those of etcd's members.
	Endpoints []string
}

// Start returns once the peer serves. It runs until Stop, or until ctx ends.
func (k Kind) Start(ctx context.Context, options Options) (*Server, error) {
	program, err := k.Program()
	if err != nil {
		return nil, err
	}
	s := &Server{}
	start := s.startEtcd
	if k == Kvrocks {
		start = s.startKvrocks
	}
	if err := start(ctx, program, options); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// InProcess implements runner.Store.
func (*Server) InProcess() bool { return false }

// Session implements runner.Store.
func (s *Server) Session() runner.Session { return s }

// Scan implements runner.Session. It fails, since Kvrocks has no ordered scan to compare.
func (*Server) Scan(context.Context, []byte, []byte, int, func(key, value []byte) error) error {
	return errors.ErrUnsupported
}

// Stop ends the peer's processes and waits for them.
func (s *Server) Stop() {
	if s.client != nil {
		s.Close()
	}
	for _, process := range s.processes {
		process.Stop()
	}
	for _, release := range s.releases {
		release()
	}
	s.releases = nil
}

// holdAddresses returns addresses on loopback that no other process can take before Stop.
func (s *Server) holdAddresses(count int) (addresses []string, err error) {
	for range count {
		address, release, err := loopback.Hold()
		if err != nil {
			return nil, err
		}
		addresses, s.releases = append(addresses, address), append(s.releases, release)
	}
	return addresses, nil
}
