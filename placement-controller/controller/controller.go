// Package controller runs the planners against etcd while it holds the election, and
// serves the Admin API.
package controller

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// maxRequestBytes is below etcd's own limit on a transaction.
	maxRequestBytes       = size.MiB
	maxCallsPerConnection = 64
)

// Options configure a controller.
type Options struct {
	EtcdEndpoints []string
	// Endpoint is the host and port at which clients reach the listener.
	Endpoint string
	// CreateDefaultKeyspace makes the keyspace "default" with DefaultReplicas, if there never was one.
	CreateDefaultKeyspace bool
	DefaultReplicas       uint32
	// RepairAfter is how long a node must stay down before its replicas are replaced.
	RepairAfter time.Duration
	// KeepHistory is the age past which etcd's history is compacted. 0 leaves that to etcd.
	KeepHistory time.Duration
	Log         *slog.Logger
}

type controller struct {
	kaisov1.UnimplementedAdminServiceServer
	Options
	client *clientv3.Client
	// leading is nil while another controller leads, or etcd is away.
	leading atomic.Pointer[term]
}

// Run serves on the listener and stands for election until ctx ends.
func Run(ctx context.Context, listener net.Listener, options Options) error {
	defer listener.Close()
	client, err := etcdschema.Connect(options.EtcdEndpoints)
	if err != nil {
		return err
	}
	defer client.Close()
	c := &controller{Options: options, client: client}

	server := grpc.NewServer(grpc.MaxRecvMsgSize(int(maxRequestBytes)), grpc.MaxConcurrentStreams(maxCallsPerConnection))
	kaisov1.RegisterAdminServiceServer(server, c)
	healthpb.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	etcdschema.KeepLeased(running, client, c.Log, c.stand)
	server.Stop()
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve the Admin API: %w", err)
	}
	return nil
}
