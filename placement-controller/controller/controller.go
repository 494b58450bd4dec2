// Package controller runs the planners against etcd while it holds the election, and
// serves the Admin API.
package controller

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/telemetry"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const maxCallsPerConnection = 64

// A message's limit is below etcd's own on a transaction.
var clientLimits = admission.Limits{Connections: 256, Streams: 128, MessageBytes: 1 << 20, MessageMemory: 128 << 20}

// Options configure a controller.
type Options struct {
	EtcdEndpoints []string
	// Without a Keyring there is no TLS, and anyone may do anything.
	Keyring *certs.Keyring
	// Endpoint is the host and port at which clients reach the listener.
	Endpoint string
	// Dashboard, if set, is where to serve that. It must give TCP connections.
	Dashboard net.Listener
	// Telemetry, if set, gets the cluster's metrics, and traces of admins' actions.
	Telemetry *telemetry.Telemetry
	// CreateDefaultKeyspace makes the keyspace "default" with DefaultReplicas, if there never was one.
	CreateDefaultKeyspace bool
	DefaultReplicas       uint32
	// RepairAfter is how long a node must stay down before its replicas are replaced.
	RepairAfter time.Duration
	// TrialPeriod is how long a node tries a new scheme before the next wave. 0 suits it to the cluster's size.
	TrialPeriod time.Duration
	// ScrubEvery is the time between two scrubs of a shard. With 0, they run only on request or after damage.
	ScrubEvery time.Duration
	// KeepHistory is the age past which etcd's history is compacted. 0 leaves that to etcd.
	KeepHistory time.Duration
	Log         *slog.Logger
}

type controller struct {
	kaisov1.UnimplementedAdminServiceServer
	kaisov1.UnimplementedAccessServiceServer
	Options
	client *clientv3.Client
	// leading is nil while another controller leads, or etcd is away.
	leading atomic.Pointer[term]
	// standing is also set while it waits for its turn, once it knows the records.
	standing atomic.Pointer[term]
	// recovering bounds the memory of the assignments that RecoverEtcd receives.
	recovering sync.Mutex
}

// Run serves on the listener and stands for election until ctx ends.
func Run(ctx context.Context, listener net.Listener, options Options) error {
	defer listener.Close()
	client, err := etcdschema.Connect(options.EtcdEndpoints, etcdschema.Secured(options.Keyring))
	if err != nil {
		return err
	}
	defer client.Close()
	c := &controller{Options: options, client: client}

	guard := &access.Guard{Keyring: c.Keyring, Needs: needs, Table: c.grantTable, IsAction: isAction, Log: c.Log}
	bounds := admission.NewGuard(clientLimits, encoding.GetCodecV2(protocodec.Name))
	server := grpc.NewServer(append(slices.Concat(c.observe(), guard.ServerOptions(), bounds.Options()), grpc.ChainUnaryInterceptor(authorize),
		grpc.MaxConcurrentStreams(maxCallsPerConnection))...)
	kaisov1.RegisterAccessServiceServer(bounds.Clients(server), c)
	kaisov1.RegisterAdminServiceServer(bounds.Clients(server), c)
	kaisov1.RegisterRepairServiceServer(bounds.Clients(server), repairService{controller: c})
	kaisov1.RegisterRestoreServiceServer(bounds.Clients(server), restores{controller: c})
	healthpb.RegisterHealthServer(bounds.Probes(server), health.NewServer())
	reflection.Register(bounds.Clients(server))

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(bounds.Listen(listener)) })
	if c.Dashboard != nil {
		group.Go(func() error { return c.serveDashboard(running) })
	}
	go c.Keyring.Watch(running)
	etcdschema.KeepLeased(running, client, c.Log, c.stand)
	server.Stop()
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve: %w", err)
	}
	return nil
}
