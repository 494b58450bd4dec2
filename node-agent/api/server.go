// Package api serves the key-value API over gRPC: it checks requests, routes them to the
// node's shards, and bounds the work and memory that clients can cause.
package api

import (
	"context"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/node-agent/host"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	maxStreamsPerConnection = 1024
	// socketBufferBytes lets a pack of 1 KiB values cross in one system call.
	socketBufferBytes = 256 << 10
	// drainTimeout bounds the wait for clients that do not take their replies at shutdown.
	drainTimeout = 3 * time.Second
)

// Server is the agent's gRPC server.
type Server struct {
	grpc    *grpc.Server
	health  *health.Server
	service *service
	stop    context.CancelFunc
}

// NewServer returns a server for the shards, which must stay open until Stop returns.
// The options are those of an access.Guard with the Needs of this package.
func NewServer(shards *host.Host, bounds admission.Limits, options ...grpc.ServerOption) *Server {
	stopping, stop := context.WithCancel(context.Background())
	s := &Server{health: health.NewServer(), stop: stop, service: newService(stopping, shards, bounds)}
	guard := s.service.admission
	s.grpc = grpc.NewServer(slices.Concat(guard.Options(), []grpc.ServerOption{
		grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		grpc.StaticStreamWindowSize(limits.StreamWindowBytes),
		grpc.StaticConnWindowSize(limits.ConnectionWindowBytes),
		grpc.ReadBufferSize(socketBufferBytes),
		grpc.WriteBufferSize(socketBufferBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: limits.KeepaliveTime, Timeout: limits.KeepaliveTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: limits.KeepaliveMinTime, PermitWithoutStream: true}),
		// Stop waits for connections that have not finished their handshake.
		grpc.ConnectionTimeout(drainTimeout),
		grpc.StreamInterceptor(s.endAtShutdown),
		grpc.ChainUnaryInterceptor(s.service.observeUnary, s.service.authorizeUnary),
		grpc.WaitForHandlers(true),
	}, options)...)
	kaisov1.RegisterKeyValueServiceServer(guard.Clients(s.grpc), s.service)
	kaisov1.RegisterRouteServiceServer(guard.Clients(s.grpc), s.service)
	kaisov1.RegisterBackupServiceServer(guard.Clients(s.grpc), newBackups(s.service))
	kaisov1.RegisterDeviceServiceServer(guard.Clients(s.grpc), shards.Devices())
	kaisov1.RegisterAssignmentServiceServer(guard.Clients(s.grpc), shards.Assignments())
	shards.Register(guard.Peers(s.grpc))
	for name := range s.grpc.GetServiceInfo() {
		s.health.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(guard.Probes(s.grpc), s.health)
	reflection.Register(guard.Clients(s.grpc))
	return s
}

// Serve accepts calls until Stop, and closes the listener.
func (s *Server) Serve(listener net.Listener) error {
	return s.grpc.Serve(s.service.admission.Listen(listener))
}

// Stop answers the calls in progress and ends the open streams. After it, nothing reads the shards.
func (s *Server) Stop() {
	s.health.Shutdown()
	s.stop()
	force := time.AfterFunc(drainTimeout, s.grpc.Stop)
	defer force.Stop()
	s.grpc.GracefulStop()
	s.service.readers.Wait()
}

// endAtShutdown ends health watches and reflection streams, which would otherwise stay open
// for as long as their clients like. Pack ends by itself, once it has answered its calls.
func (s *Server) endAtShutdown(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if info.FullMethod == kaisov1.KeyValueService_Pack_FullMethodName {
		return handler(server, stream)
	}
	done := make(chan error, 1)
	go func() { done <- handler(server, stream) }()
	select {
	case err := <-done:
		return err
	case <-s.service.stopping.Done():
		return errStopping()
	}
}

func errStopping() error {
	e := apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE, "the agent is stopping; no unanswered call of this stream was applied")
	return apierror.ToStatus(e)
}
