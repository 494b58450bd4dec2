package peer

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc"

	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func await[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

// node is a Network on a real server, and its Handler.
type node struct {
	*Network
	server *grpc.Server
	port   net.Listener // Keeps the port from others after the server stops.
	sick   atomic.Bool

	delivered chan Message
	finished  chan error
	changes   atomic.Int32
	streams   atomic.Int32
	largest   atomic.Int32 // The most messages in one delivery.
	gate      sync.RWMutex // While it is locked, the handler hangs, as if the node had gone silent.
	refusal   error
	verdict   error
}

// start calls each of adjust before the node serves.
func start(t *testing.T, nodeID string, adjust ...func(*node)) *node {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n := &node{delivered: make(chan Message, 100_000), finished: make(chan error, 100)}
	file, err := listener.(*net.TCPListener).File()
	must(t, err)
	defer file.Close()
	n.port, err = net.FileListener(file)
	must(t, err)
	t.Cleanup(func() { n.port.Close() })
	n.Network = New(Options{
		NodeID: nodeID, Endpoint: listener.Addr().String(), ClusterID: t.Name,
		Full: func() bool { return false }, Sick: n.sick.Load, Handler: n, Log: slog.New(slog.DiscardHandler),
	})
	for _, f := range adjust {
		f(n)
	}
	n.server = grpc.NewServer(grpc.MaxRecvMsgSize(limits.MessageBytes), grpc.StaticStreamWindowSize(limits.StreamWindowBytes),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			n.streams.Add(1)
			return handler(server, stream)
		}))
	n.Register(n.server)
	go n.server.Serve(listener) //nolint:errcheck // It ends with Stop.
	t.Cleanup(n.shutDown)
	return n
}

func (n *node) shutDown() {
	n.Close()
	n.server.Stop()
	go func() {
		for connection, err := n.port.Accept(); err == nil; connection, err = n.port.Accept() {
			connection.Close()
		}
	}()
}

func (n *node) address() *kaisov1.NodeAddress {
	return &kaisov1.NodeAddress{NodeId: n.options.NodeID, Endpoint: n.options.Endpoint}
}

func (n *node) learn(others ...*node) {
	var addresses []*kaisov1.NodeAddress
	for _, other := range others {
		addresses = append(addresses, other.address())
	}
	n.SetAddresses(addresses)
}

func (n *node) Deliver(_ string, messages []Message) {
	n.gate.RLock()
	defer n.gate.RUnlock()
	n.largest.Store(max(n.largest.Load(), int32(len(messages))))
	for _, m := range messages {
		n.delivered <- m
	}
}

func (n *node) PeerChanged(string) { n.changes.Add(1) }

func (n *node) AcceptSnapshot(shard *kaisov1.ShardDescriptor) (string, func(error) error, error) {
	n.gate.RLock()
	defer n.gate.RUnlock()
	return fmt.Sprint("shard-", shard.GetShardId()), func(err error) error {
		n.finished <- err
		return n.verdict
	}, n.refusal
}

// reach sends until one message gets through, and leaves none on the way.
func reach(t *testing.T, from, to *node) {
	t.Helper()
	eventually(t, "a message arrives", func() bool {
		from.Send(to.options.NodeID, Message{})
		return len(to.delivered) > 0
	})
	eventually(t, "the last is queued", func() bool { return from.Send(to.options.NodeID, Message{ShardID: 1}) })
	for await(t, to.delivered).ShardID != 1 {
		continue
	}
}

// pair returns once both streams are open. One that opened later could displace a test's own, and lose a message.
func pair(t *testing.T) (a, b *node) {
	a, b = start(t, "a"), start(t, "b")
	a.learn(b)
	reach(t, a, b)
	// b has no list, and has sent nothing.
	eventually(t, "b answers", func() bool { return a.State("b").Up })
	return a, b
}

func withEntry(shardID uint64, data []byte) Message {
	return Message{ShardID: shardID, Raft: &raftpb.Message{Entries: []*raftpb.Entry{{Data: data}}}}
}
