// Package peer is what agents say to each other: Raft messages, signs of life, and snapshots.
package peer

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Message is for one shard's replica on another node. Sleep and Absent are only carried.
type Message struct {
	ShardID       uint64
	Raft          *raftpb.Message
	Sleep, Absent bool
	// Unhurried lets it wait a moment for company. It keeps its place in the order.
	Unhurried bool
}

// State is what is known of a peer.
type State struct {
	Up   bool // Heard from within 500 ms, on a stream that is still open.
	Sick bool // It is up, and says that its storage hangs or fails.
	Full bool // It is up, and says that it has room only for deletes.
}

// Handler takes what arrives. Its methods are called from many goroutines, and may call the Network, except for Close.
type Handler interface {
	// Deliver must not block. It may keep the raftpb messages, but not the slice.
	Deliver(fromNodeID string, messages []Message)
	// PeerChanged says that a peer's State has changed, or that it has restarted. It must not block.
	PeerChanged(nodeID string)
	// AcceptSnapshot returns the label under which to import an offered snapshot, or refuses.
	// After an acceptance, finish is called exactly once: with nil once the instance is whole,
	// durable, listed and closed, or else with the failure, after which nothing of it is left.
	// finish's error goes to the sender.
	AcceptSnapshot(shard *kaisov1.ShardDescriptor) (label string, finish func(error) error, err error)
}

// Options describe this node. The functions must not block.
type Options struct {
	NodeID, Endpoint string
	ClusterID        func() string
	Sick, Full       func() bool // Asked ten times a second for each peer.
	Storage          *store.Node
	Handler          Handler
	// SnapshotBytesPerSecond bounds all that the node sends of snapshots. 0 means 64 MiB.
	SnapshotBytesPerSecond uint64
	// Keyring secures the streams that this node opens. The server's guard admits only nodes to those of others.
	Keyring *certs.Keyring
	Log     *slog.Logger
}

// Network is a node's end of all its links. Its methods are safe for concurrent use.
type Network struct {
	options     Options
	incarnation string
	busy        atomic.Bool

	snapshotPace       *rate.Limiter
	snapshotStall      time.Duration
	sending, receiving chan struct{} // One element for each snapshot under way.

	mu    sync.RWMutex
	links map[string]*link

	running context.Context // Ends under mu.
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

var errClosed = status.Error(codes.Unavailable, "the agent is stopping")

// New returns a network that knows no peer yet.
func New(options Options) *Network {
	options.Log = cmp.Or(options.Log, slog.Default())
	running, stop := context.WithCancel(context.Background())
	return &Network{
		options:       options,
		incarnation:   rand.Text(),
		snapshotPace:  newSnapshotPace(options.SnapshotBytesPerSecond),
		snapshotStall: snapshotStall,
		sending:       make(chan struct{}, maxSnapshots),
		receiving:     make(chan struct{}, maxSnapshots),
		links:         map[string]*link{},
		running:       running,
		stop:          stop,
	}
}

type service struct {
	kaisov1.UnimplementedPeerServiceServer
	network *Network
}

// Register adds the PeerService to a server, which must take messages of limits.MessageBytes.
func (n *Network) Register(server grpc.ServiceRegistrar) {
	kaisov1.RegisterPeerServiceServer(server, service{network: n})
}

// SetAddresses lists the cluster's nodes. A peer's own word on its address wins until its listed
// address changes. A node that is not listed, and not connected, is no longer dialled.
func (n *Network) SetAddresses(addresses []*kaisov1.NodeAddress) {
	listed := make(map[string]string, len(addresses))
	for _, address := range addresses {
		listed[address.GetNodeId()] = address.GetEndpoint()
		n.linkTo(address.GetNodeId())
	}
	n.mu.RLock()
	defer n.mu.RUnlock()
	for nodeID, l := range n.links {
		l.list(listed[nodeID])
	}
}

// Endpoint returns where a node is reached, or "".
func (n *Network) Endpoint(nodeID string) string {
	if nodeID == n.options.NodeID {
		return n.options.Endpoint
	}
	if l := n.find(nodeID); l != nil {
		return l.endpoint()
	}
	return ""
}

// Send queues a message, which must not change afterwards. It never blocks. It returns false if it
// dropped the message: the node is unknown or unreachable, or too much is waiting for it. A queued
// message may still be lost.
func (n *Network) Send(nodeID string, m Message) bool {
	l := n.find(nodeID)
	if l == nil || n.running.Err() != nil {
		return false
	}
	l.startSending()
	return l.outbox.put(m)
}

// State returns what is known of a peer.
func (n *Network) State(nodeID string) State {
	if l := n.find(nodeID); l != nil {
		return l.currentState()
	}
	return State{}
}

// Close ends the streams and the snapshots. After it, no Handler call runs and Storage is not used.
func (n *Network) Close() {
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	n.tasks.Wait()
}

// begin returns false after Close. Otherwise Close waits for a call of tasks.Done.
func (n *Network) begin() bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if n.running.Err() != nil {
		return false
	}
	n.tasks.Add(1)
	return true
}

func (n *Network) notifyChanged(nodeID string) {
	if n.begin() {
		defer n.tasks.Done()
		n.options.Handler.PeerChanged(nodeID)
	}
}

func (n *Network) find(nodeID string) *link {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.links[nodeID]
}

func (n *Network) linkTo(nodeID string) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[nodeID] == nil {
		n.links[nodeID] = newLink(n, nodeID)
	}
	return n.links[nodeID]
}

// SetBusy says whether this node serves clients. Unlike a State, that wakes nobody when it changes.
func (n *Network) SetBusy(busy bool) { n.busy.Store(busy) }

// Busy returns what a node that is up, or this one, last gave to SetBusy.
func (n *Network) Busy(nodeID string) bool {
	if nodeID == n.options.NodeID {
		return n.busy.Load()
	}
	l := n.find(nodeID)
	return l != nil && l.busy.Load() && n.State(nodeID).Up
}
