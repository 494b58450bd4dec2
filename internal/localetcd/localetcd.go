// Package localetcd runs a one-member etcd inside the process, on loopback.
package localetcd

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/certs"
)

// AnyPort is the address that picks a free port.
const AnyPort = "127.0.0.1:0"

const startTimeout = time.Minute

// Server is a running etcd. Its one port serves gRPC alone, and is not etcd's own: that would add HTTP
// routes, never read a new CA, and trust a certificate of any role.
type Server struct {
	etcd     *embed.Etcd
	front    *grpc.Server
	endpoint string
}

// Secured returns the options for Start that admit nodes and controllers alone. The keyring may be nil.
func Secured(keyring *certs.Keyring, log *slog.Logger) []grpc.ServerOption {
	guard := &access.Guard{
		Keyring: keyring, Needs: map[string]access.Need{"": access.NodeOrController},
		Table: func() *access.Table { return access.NewTable(nil) }, Log: log,
	}
	return guard.ServerOptions()
}

// Start returns once etcd serves at the address. Its data and its log, etcd.log, lie in dir.
func Start(dir, address string, options ...grpc.ServerOption) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	s := &Server{endpoint: listener.Addr().String()}
	if s.etcd, err = startMember(dir, s.endpoint); err != nil {
		listener.Close()
		return nil, err
	}
	pings := grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: embed.DefaultGRPCKeepAliveMinTime})
	s.front = v3rpc.Server(s.etcd.Server, nil, nil, append(options, pings, grpc.WaitForHandlers(true))...)
	go func() { _ = s.front.Serve(listener) }() // It ends at Close.
	return s, nil
}

func startMember(dir, endpoint string) (*embed.Etcd, error) {
	config := embed.NewConfig()
	config.Dir = filepath.Join(dir, "etcd")
	config.ListenClientUrls, config.AdvertiseClientUrls = nil, []url.URL{{Scheme: "http", Host: endpoint}}
	config.ListenPeerUrls = nil // A lone member has no peers, so it needs no second port.
	config.TickMs, config.ElectionMs = 50, 250
	config.LogLevel, config.LogOutputs = "warn", []string{filepath.Join(dir, "etcd.log")}
	// The controller compacts too, but reports keep coming while it is away.
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModePeriodic, "10m"

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", config.Dir, err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd, nil
	case <-etcd.Server.StopNotify():
		err = errors.New("it stopped")
	case <-time.After(startTimeout):
		err = fmt.Errorf("not ready after %s", startTimeout)
	}
	etcd.Close()
	return nil, fmt.Errorf("start etcd: %w; see %s", err, config.LogOutputs[0])
}

// Endpoint is the host and port that clients dial.
func (s *Server) Endpoint() string { return s.endpoint }

// Stopped closes when etcd stops, for whatever reason.
func (s *Server) Stopped() <-chan struct{} { return s.etcd.Server.StopNotify() }

// Close drops the clients and stops etcd.
func (s *Server) Close() {
	s.front.Stop()
	s.etcd.Close()
}
