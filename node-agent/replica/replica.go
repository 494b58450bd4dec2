// Package replica runs one member of a shard's Raft group.
//
// A replica has two goroutines. Its loop owns Raft and never waits for a sync; its applier owns the
// shard's state machine and may wait for the engine. So a stalled engine stops no heartbeat and no read.
package replica

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"

	"kaiso.dev/kaiso/node-agent/peer"
	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	tickLength = 100 * time.Millisecond
	// A follower stands for election after one to two times this many silent ticks.
	electionTicks = 10
)

// Peers is the network between nodes, as peer.Network describes it.
type Peers interface {
	Send(nodeID string, m peer.Message) bool
	State(nodeID string) peer.State
	Endpoint(nodeID string) string
	SendSnapshot(ctx context.Context, nodeID string, d *kaisov1.ShardDescriptor, export func() (*store.Export, error)) error
}

// Host is what a replica asks of its node.
type Host interface {
	// Health and Notify do not block. Notify says that the replica's report has news.
	Health() store.Health
	Notify()
	// Reroute says that the replica's descriptor has changed.
	Reroute()
	// CreateChild makes this node's replica of a split's child, durably, unless the node has ever had
	// one. The caller calls start once the parent has let go of the child's keys.
	CreateChild(parent *shard.Shard, child *kaisov1.ShardDescriptor) (start func(eager bool), err error)
}

// Node is what a node's replicas share.
type Node struct {
	ID        string
	Host      Host
	Peers     Peers
	CommitLog *raftlog.Log
	Budget    *Budget
	ScrubPace *ScrubPace
	Now       func() time.Time
	// TickEvery is how often an idle shard advances its time, so that compaction drops expired keys.
	TickEvery time.Duration
	// Flushes bounds the flushes that the commit log causes at once, each of which takes a thread.
	Flushes chan struct{}
	Log     *slog.Logger
	// Followed counts the writes that were applied with no caller waiting here: other leaders', and those replayed.
	Followed atomic.Uint64
}

// Replica is one shard on this node. Its methods are safe for concurrent use, also after Stop.
type Replica struct {
	*shard.Shard
	node        *Node
	id, shardID uint64
	log         *raftlog.Group
	replayTo    uint64 // The commit index at its start.
	logger      *slog.Logger

	mail     mailbox
	applies  chan applyJob
	traffic  traffic
	progress progress
	scrubs   scrubs

	status   atomic.Pointer[status]
	applied  atomic.Uint64
	freshAt  atomic.Int64 // By sinceStart: the replica holds every write acknowledged before then.
	durable  atomic.Pointer[kaisov1.ShardDescriptor]
	survey   atomic.Pointer[survey]
	stall    atomic.Pointer[error] // Why the applier cannot go on just now.
	hold     atomic.Uint64         // Unless 0, a snapshot on its way will need the entries after this.
	flushing atomic.Bool

	sessionBytes atomic.Int64
	// compacted says that no write has followed Reclaim, and shrunk that no survey has.
	compacted, shrunk atomic.Bool

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// status is the loop's state, for other goroutines.
type status struct {
	term   uint64
	leader string // A node's ID, or empty.
	// serving says that this replica leads, and has applied an entry of its own term.
	serving bool
	// sole says that it is the only voter, so that no other can have taken its place.
	sole    bool
	lagging []uint64
	halted  error
}

// Start joins the shard's group as the member with this ID, whose log must exist. It takes over the
// shard, which it closes if it fails. An eager replica stands for election at once. The replica ends with ctx.
func Start(ctx context.Context, node *Node, s *shard.Shard, id uint64, eager bool) (*Replica, error) {
	d := s.Descriptor()
	r := &Replica{
		Shard: s, node: node, id: id, shardID: d.ShardId, logger: node.Log.With("shard", d.ShardId),
		mail: mailbox{wake: make(chan struct{}, 1)}, applies: make(chan applyJob, maxApplyJobs),
	}
	var err error
	var raw *raft.RawNode
	if r.log, err = matchLog(ctx, node.CommitLog, d.ShardId, s.Applied()); err == nil {
		raw, err = r.newRaft()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	r.log.Release(s.Applied().Index) // An instance opens with what it had flushed.
	r.replayTo = r.log.HardState().GetCommit()
	s.SetClock(clock{r})
	r.applied.Store(s.Applied().Index)
	r.durable.Store(d)
	r.survey.Store(&survey{})
	r.status.Store(&status{})
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.workers.Go(newLoop(r, raw, eager).run)
	r.workers.Go(r.runApplier)
	return r, nil
}

// Stop fails the calls that wait, and closes the shard. The log stays. Call it once.
func (r *Replica) Stop() {
	r.cancel()
	r.workers.Wait()
	r.Close()
}

// Replaying reports whether the replica is still applying what its log held at its start.
func (r *Replica) Replaying() bool { return r.applied.Load() < r.replayTo && r.Problem() == nil }

// Leader returns the ID of the node that leads, as far as this replica knows, or "".
func (r *Replica) Leader() string { return r.status.Load().leader }

// Deliver takes a message from another node. It never blocks.
func (r *Replica) Deliver(fromNodeID string, m peer.Message) { r.mail.deliver(inbound{fromNodeID, m}) }

// Wake makes a sleeping replica look at its peers and its node again. It never blocks.
func (r *Replica) Wake() { r.mail.post((*loop).rouse) }

// Obey replaces the controller's order, which may be nil. It never blocks.
func (r *Replica) Obey(order *kaisov1.ShardOrder) { r.mail.post(func(l *loop) { l.setOrder(order) }) }

// Resign hands the leadership on, now and whenever it comes back. It never blocks.
func (r *Replica) Resign() {
	r.mail.post(func(l *loop) {
		l.resigning = true
		l.rouse()
		l.direct()
	})
}

// Problem says why the replica takes no writes, or is nil.
func (r *Replica) Problem() error {
	if halted := r.status.Load().halted; halted != nil {
		return halted
	}
	if stall := r.stall.Load(); stall != nil {
		return *stall
	}
	return nil
}
