package admission

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// rig is a guarded server. Its Get returns as many bytes as the key has times 1,024, and its streams echo.
type rig struct {
	*testing.T
	kaisov1.UnimplementedKeyValueServiceServer
	kaisov1.UnimplementedPeerServiceServer
	ctx      context.Context
	guard    *Guard
	endpoint string
}

func newRig(t *testing.T, limits Limits) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &rig{T: t, ctx: ctx, guard: NewGuard(limits, encoding.GetCodecV2(protocodec.Name)), endpoint: listener.Addr().String()}
	server := grpc.NewServer(r.guard.Options()...)
	kaisov1.RegisterKeyValueServiceServer(r.guard.Clients(server), r)
	kaisov1.RegisterPeerServiceServer(r.guard.Peers(server), r)
	healthpb.RegisterHealthServer(r.guard.Probes(server), health.NewServer())
	go server.Serve(r.guard.Listen(listener)) //nolint:errcheck // Every call would fail.
	t.Cleanup(server.Stop)
	return r
}

func (*rig) Get(_ context.Context, request *kaisov1.GetRequest) (*kaisov1.GetResponse, error) {
	return &kaisov1.GetResponse{Entry: &kaisov1.Entry{Value: make([]byte, len(request.Key)<<10)}}, nil
}

func (*rig) Put(context.Context, *kaisov1.PutRequest) (*kaisov1.PutResponse, error) {
	return &kaisov1.PutResponse{}, nil
}

func (*rig) Pack(stream kaisov1.KeyValueService_PackServer) error {
	for {
		if err := ClientOf(stream.Context()).Receive(func([]byte) error { return stream.Send(&kaisov1.PackResponse{}) }); err != nil {
			return err
		}
	}
}

func (*rig) Deliver(stream kaisov1.PeerService_DeliverServer) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
		if err := stream.Send(&kaisov1.DeliverResponse{}); err != nil {
			return err
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func (r *rig) dial(options ...grpc.DialOption) *grpc.ClientConn {
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
	connection := must(grpc.NewClient("passthrough:///"+r.endpoint, options...))
	r.Cleanup(func() { connection.Close() })
	return connection
}

func (r *rig) put(connection *grpc.ClientConn, bytes int, options ...grpc.CallOption) error {
	return errorOf(kaisov1.NewKeyValueServiceClient(connection).Put(r.ctx, &kaisov1.PutRequest{Value: make([]byte, bytes)}, options...))
}

// open leaves a stream open, unless it is refused.
func (r *rig) open(ctx context.Context, connection *grpc.ClientConn) error {
	stream := must(kaisov1.NewKeyValueServiceClient(connection).Pack(ctx))
	_ = stream.Send(&kaisov1.PackRequest{}) // Recv tells why.
	return errorOf(stream.Recv())
}

// want requires a refusal that names the limit, or success if that is empty.
func (r *rig) want(limit string, err error) {
	r.Helper()
	if apierror.FromStatus(err).GetLimit() != limit || (err == nil) != (limit == "") {
		r.Fatalf("got %v, want the limit %q", err, limit)
	}
}

func (r *rig) wantPeersAndProbesServed(connection *grpc.ClientConn) {
	r.Helper()
	r.want("", errorOf(healthpb.NewHealthClient(connection).Check(r.ctx, &healthpb.HealthCheckRequest{})))
	stream := must(kaisov1.NewPeerServiceClient(connection).Deliver(r.ctx))
	r.want("", stream.Send(&kaisov1.DeliverRequest{}))
	r.want("", errorOf(stream.Recv()))
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for ; !holds(); time.Sleep(5 * time.Millisecond) {
		if r.ctx.Err() != nil {
			r.Fatalf("waited in vain for %s: clients hold %+v", what, r.guard.Usage())
		}
	}
}

var small = Limits{Connections: 4, Streams: 16, MessageBytes: 2 << 20, MessageMemory: 4 << 20}

func TestConnectionsAreBoundedButNotThoseOfPeersAndProbes(t *testing.T) {
	t.Parallel()
	r := newRig(t, small)
	var clients []*grpc.ClientConn
	for range small.Connections {
		clients = append(clients, r.dial())
		r.want("", r.put(clients[len(clients)-1], 0))
	}
	late := r.dial()
	r.want("node_connections", r.put(late, 0))
	r.want("node_connections", r.open(r.ctx, late))

	oldest := must(net.Dial("tcp", r.endpoint))
	defer oldest.Close()
	for range small.Connections {
		defer must(net.Dial("tcp", r.endpoint)).Close()
	}
	for err := oldest.SetDeadline(time.Now().Add(time.Minute)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET); {
		if _, err = oldest.Read(make([]byte, 100)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a silent connection did not make way")
		}
	}
	r.wantPeersAndProbesServed(r.dial())
	r.want("", r.put(clients[1], 0))

	clients[0].Close()
	r.eventually("a place", func() bool { return r.put(late, 0) == nil })
}

func TestEachConnectionGetsAShareOfTheStreams(t *testing.T) {
	t.Parallel()
	r := newRig(t, small)
	ctx, cancel := context.WithCancel(r.ctx)
	var last *grpc.ClientConn
	for _, share := range []int{8, 4, 2, floorStreams} {
		last = r.dial()
		for range share {
			r.want("", r.open(ctx, last))
		}
		r.want("node_streams", r.open(ctx, last))
		r.want("node_streams", r.put(last, 0))
	}
	r.wantPeersAndProbesServed(last)
	cancel()
	r.eventually("the streams to end", func() bool { return r.guard.Usage().Streams == 0 })

	low := metadata.AppendToOutgoingContext(r.ctx, priorityKey, "low")
	for range 6 {
		r.want("", r.open(low, last))
	}
	r.want("node_streams", r.open(low, last))
	r.want("", r.open(r.ctx, last))
}

func TestHealthWatchesAreBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, small)
	client := healthpb.NewHealthClient(r.dial())
	r.want("message_bytes", errorOf(healthpb.NewHealthClient(r.dial()).Check(r.ctx, &healthpb.HealthCheckRequest{Service: strings.Repeat("s", probeBytes)})))
	for range maxProbes {
		r.want("", errorOf(must(client.Watch(r.ctx, &healthpb.HealthCheckRequest{})).Recv()))
	}
	r.want("connection_health_checks", errorOf(client.Check(r.ctx, &healthpb.HealthCheckRequest{})))
}

func TestBadMessagesAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, small)
	connection := r.dial()
	const fieldHeadBytes = 4
	r.want("", r.put(connection, small.MessageBytes-fieldHeadBytes))
	r.want("message_bytes", r.put(connection, small.MessageBytes-fieldHeadBytes+1))

	twice := must(connection.NewStream(r.ctx, &grpc.StreamDesc{ClientStreams: true}, kaisov1.KeyValueService_Put_FullMethodName))
	_, _ = twice.SendMsg(&kaisov1.PutRequest{}), twice.SendMsg(&kaisov1.PutRequest{}) // RecvMsg tells why.
	padded := metadata.AppendToOutgoingContext(r.ctx, "padding", strings.Repeat("p", metadataBytes))
	for cause, err := range map[string]error{
		"turn compression off": r.put(connection, 1, grpc.UseCompressor(gzip.Name)),
		"exactly one message":  twice.RecvMsg(&kaisov1.PutResponse{}),
		"header list size":     errorOf(kaisov1.NewKeyValueServiceClient(connection).Put(padded, &kaisov1.PutRequest{})),
	} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	r.eventually("all memory to be given back", func() bool { return r.guard.Usage().MessageMemory == 0 })
}

// stallingConn drops all that is written after the first bytes.
type stallingConn struct {
	net.Conn
	left atomic.Int64
}

func (c *stallingConn) Write(data []byte) (int, error) {
	if c.left.Add(-int64(len(data))) < 0 {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func TestMessagesThatNeverEndHoldBoundedMemoryAndLoseIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, small)
	const bytes = 1800 << 10
	for range 2 {
		go r.put(r.dial(grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { //nolint:errcheck // It fails in the end.
			socket, err := net.Dial("tcp", r.endpoint)
			stalling := &stallingConn{Conn: socket}
			stalling.left.Store(48 << 10)
			return stalling, err
		})), bytes)
	}
	r.eventually("two messages to begin", func() bool { return r.guard.Usage().MessageMemory >= 2*bytes })
	other := r.dial()
	r.want("node_message_memory", r.put(other, bytes))
	r.want("", r.put(other, 1<<10))
	r.wantPeersAndProbesServed(other)
	r.eventually("a stalled connection to be closed", func() bool { return r.put(other, bytes) == nil })
}

func TestUnaryRepliesCountUntilTheyAreRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, Limits{Connections: 4, Streams: 16, MessageBytes: 1 << 20, MessageMemory: 64 << 20})
	connection := r.dial()
	ask := func() grpc.ClientStream {
		stream := must(connection.NewStream(r.ctx, &grpc.StreamDesc{}, kaisov1.KeyValueService_Get_FullMethodName))
		r.want("", stream.SendMsg(&kaisov1.GetRequest{Key: make([]byte, 1<<10)}))
		return stream
	}
	held := func(mebibytes int) func() bool {
		return func() bool { u := r.guard.Usage(); return u.Streams == 0 && (u.MessageMemory+1<<19)>>20 == mebibytes }
	}
	first, _ := ask(), ask()
	r.eventually("two replies to wait", held(2))
	r.want("", first.RecvMsg(&kaisov1.GetResponse{}))
	r.eventually("one reply to wait", held(1))
	connection.Close()
	r.eventually("all memory to be given back", func() bool { return r.guard.Usage() == Limits{} })
}
