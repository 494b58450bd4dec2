package admission

import (
	"context"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// windowlessConn follows HTTP/2's preface with a setting that gives each stream a window of 0.
type windowlessConn struct{ net.Conn }

func (c windowlessConn) Write(data []byte) (int, error) {
	if !strings.HasPrefix(string(data), "PRI * HTTP/2.0") {
		return c.Conn.Write(data)
	}
	return len(data), errorOf(c.Conn.Write(slices.Concat(data, []byte{0, 0, 6, 4, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0})))
}

func TestCallsCountUntilTheirRepliesAreSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, small)
	connection := must(grpc.NewClient("passthrough:///"+r.endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			socket, err := net.Dial("tcp", r.endpoint)
			return windowlessConn{socket}, err
		})))
	defer connection.Close()
	// ask returns once the handler has. A refusal has no header.
	ask := func(ctx context.Context, method string) error {
		stream := must(connection.NewStream(ctx, &grpc.StreamDesc{}, method))
		_ = stream.SendMsg(&healthpb.HealthCheckRequest{}) // RecvMsg tells why.
		if header, _ := stream.Header(); header != nil {
			return nil
		}
		return stream.RecvMsg(&healthpb.HealthCheckResponse{})
	}
	ctx, cancel := context.WithCancel(r.ctx)
	for range maxProbes {
		r.want("", ask(ctx, healthpb.Health_Check_FullMethodName))
	}
	r.want("connection_health_checks", ask(ctx, healthpb.Health_Check_FullMethodName))
	r.want("", ask(ctx, kaisov1.KeyValueService_Put_FullMethodName))
	if held := r.guard.Usage().MessageMemory; held < metadataBytes {
		t.Errorf("an unsent reply and its metadata count %d bytes", held)
	}
	cancel()
	r.eventually("a place", func() bool { runtime.GC(); return ask(r.ctx, healthpb.Health_Check_FullMethodName) == nil })
}

func TestALoanEndsOnceWhetherFreedOrDropped(t *testing.T) {
	t.Parallel()
	r, pool := newRig(t, small), NewPool(0, 0)
	lender := Lender{&Account{pool: pool}}
	Lend(lender.Get(2<<10), lender).Free()
	Lend(lender.Get(5<<10), lender)
	r.eventually("the dropped buffer", func() bool { runtime.GC(); return pool.Used() <= 0 })
	if pool.Used() != 0 {
		t.Errorf("%d bytes are held", pool.Used())
	}
}

func TestTheLongestUnusedConnectionMakesWay(t *testing.T) {
	t.Parallel()
	r := newRig(t, small)
	streaming, recent, idlest, idle := r.dial(), r.dial(), r.dial(), r.dial()
	r.want("", r.open(r.ctx, streaming))
	for _, connection := range []*grpc.ClientConn{recent, idlest, idle} {
		r.want("", r.put(connection, 0))
		for range unusedSweeps + 1 {
			r.guard.connections.sweep(false)
		}
	}
	r.want("", r.put(recent, 0))
	for _, closed := range []*grpc.ClientConn{idlest, idle} {
		r.want("", r.put(r.dial(), 0))
		r.eventually("a connection to be closed", func() bool { return closed.GetState() != connectivity.Ready })
	}
	r.want("node_connections", r.put(r.dial(), 0))
}

func TestAPrincipalGetsHalfOfTheConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t, small)
	r.guard.principalOf = func(ctx context.Context) string { return metadata.ValueFromIncomingContext(ctx, "who")[0] }
	open := func(who string) error { return r.open(metadata.AppendToOutgoingContext(r.ctx, "who", who), r.dial()) }
	for range small.Connections / 2 {
		r.want("", open("leaky"))
	}
	r.want("node_connections", open("leaky"))
	r.want("", open("other"))
}
