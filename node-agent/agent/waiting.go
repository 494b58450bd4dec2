package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/node-agent/api"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const reopenEvery = time.Second

// waitingLimits are small, since only health checks are served.
var waitingLimits = admission.Limits{Connections: 256, MessageBytes: 1 << 10}

// deviceFailed tells EIO, which may pass, from other failures, such as a lack of permission, that need an
// operator. The storage library passes an errno on as text alone.
func deviceFailed(err error) bool {
	return errors.Is(err, store.ErrIO) && strings.Contains(strings.ToLower(err.Error()), syscall.EIO.Error())
}

// awaitDevices tries to open until the I/O errors end, and tells callers why it does not serve.
// It leaves the listener open. If ctx ends first, it returns neither parts nor an error.
func awaitDevices(ctx context.Context, listener *net.TCPListener, keyring *certs.Keyring, cause error,
	open func() (*parts, error), log *slog.Logger,
) (*parts, error) {
	log.Error("a device fails, so the agent waits for it", "error", cause)
	borrowed, err := duplicate(listener)
	if err != nil {
		return nil, err
	}
	refusal := apierror.ToStatus(apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE, "the agent waits for a failing device: %v", cause))
	// The grants lie on the tiers, so only an admin's certificate is told the cause.
	guard := &access.Guard{Keyring: keyring, Needs: api.Needs, Table: func() *access.Table { return nil }, Log: log}
	explain := grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return refusal })
	bounds := admission.NewGuard(waitingLimits, encoding.GetCodecV2(protocodec.Name))
	server, state := grpc.NewServer(append(slices.Concat(guard.ServerOptions(), bounds.Options()), explain)...), health.NewServer()
	state.Shutdown()
	grpc_health_v1.RegisterHealthServer(bounds.Probes(server), state)
	go func() { _ = server.Serve(bounds.Listen(borrowed)) }() // It only explains the wait.
	defer server.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil, nil
		case <-time.After(reopenEvery):
		}
		if opened, err := open(); !deviceFailed(err) {
			return opened, err
		}
	}
}

// duplicate returns a listener on the same socket, which can be closed without closing that.
func duplicate(listener *net.TCPListener) (net.Listener, error) {
	file, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}
