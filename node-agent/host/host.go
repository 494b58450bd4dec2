// Package host keeps a node's replicas: it creates, opens and removes them, and finds the one for
// a key or a message. It works from the node's own disk, and never waits for the controller.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/peer"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// parallelWork bounds the replicas that are opened, founded or closed at once.
	parallelWork = 4
	maxFlushes   = 8
)

// Options describe the node.
type Options struct {
	Endpoint, Zone string
	// Alone serves one keyspace, "default", unless the node has had an assignment.
	Alone bool
	// These three take their defaults when 0.
	LogBytes, SnapshotBytesPerSecond, ScrubBytesPerSecond uint64
	// WriteBytes and SessionBytes bound the memory of all replicas' waiting writes and sessions, likewise.
	WriteBytes, SessionBytes int
	Now                      func() time.Time
	// TickEvery is how often an idle shard advances its time, so that compaction drops expired keys.
	TickEvery time.Duration
	// Keyring, unless nil, secures the links to other nodes.
	Keyring *certs.Keyring
	Log     *slog.Logger
}

// Host is a node's shards. Its methods are safe for concurrent use, until Close.
type Host struct {
	storage *store.Node
	self    *kaisov1.NodeAddress
	roster  *roster
	network *peer.Network
	node    replica.Node
	log     *slog.Logger

	table   atomic.Pointer[table]
	health  atomic.Pointer[store.Health]
	changed chan struct{}
	saved   *kaisov1.Assignment // As on disk. It belongs to Assign.

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu         sync.Mutex // Never held during I/O.
	assignment *kaisov1.Assignment
	slots      map[uint64]slot // By shard ID.
	claimed    map[uint64]bool // Shards whose slot someone is changing.
	// toldFirst has, by shard ID, the first replica IDs that other nodes have told of.
	toldFirst map[uint64]uint64
}

// Open starts the node's replicas, and serves its last assignment. The storage must be
// unlogged, and outlive the host.
func Open(storage *store.Node, options Options) (*Host, error) {
	identity, err := storage.Identity()
	if err != nil {
		return nil, err
	}
	h := &Host{
		storage: storage, self: &kaisov1.NodeAddress{NodeId: identity.NodeID, Endpoint: options.Endpoint, Zone: options.Zone},
		log: options.Log, changed: make(chan struct{}, 1), slots: map[uint64]slot{}, claimed: map[uint64]bool{},
		toldFirst: map[uint64]uint64{},
	}
	h.node = replica.Node{
		ID: identity.NodeID, Host: h, Now: options.Now, TickEvery: options.TickEvery, Flushes: make(chan struct{}, maxFlushes), Log: h.log,
		Budget: replica.NewBudget(options.WriteBytes, options.SessionBytes), ScrubPace: replica.NewScrubPace(options.ScrubBytesPerSecond),
	}
	if err := h.load(options.Alone); err != nil {
		return nil, err
	}
	h.health.Store(new(storage.Health()))
	h.Reroute()
	_ = storage.SetStarting(true) // Only a baseline refuses it.
	if h.node.CommitLog, err = h.openLog(options.LogBytes); err != nil {
		_ = storage.SetStarting(false)
		return nil, err
	}
	h.network = peer.New(peer.Options{
		NodeID: identity.NodeID, Endpoint: options.Endpoint, Storage: storage, Handler: peerHandler{h}, Log: h.log,
		ClusterID: func() string { return h.table.Load().assignment.GetClusterId() }, Sick: func() bool { return h.Sickness() != "" },
		Full:                   func() bool { return h.Health().Full },
		SnapshotBytesPerSecond: options.SnapshotBytesPerSecond, Keyring: options.Keyring,
	})
	h.node.Peers = h.network
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.network.SetAddresses(h.assignment.GetNodes())
	h.openReplicas()
	h.workers.Go(h.finishStarting)
	h.foundShards()
	h.workers.Go(h.watchHealth)
	h.workers.Go(h.keepUp)
	h.workers.Go(h.followQuotas)
	h.workers.Go(h.reclaimForQuotas)
	return h, nil
}

func (h *Host) load(alone bool) error {
	stored := &kaisov1.Assignment{}
	assigned, err := loadRecord(h.storage, assignmentRecord, stored)
	if err != nil {
		return err
	}
	if err := checkLevel(stored); err != nil {
		return err
	}
	if h.roster, err = openRoster(h.storage, alone && !assigned); err != nil {
		return err
	}
	switch wasAlone := h.roster.snapshot().Alone; {
	case wasAlone && !alone:
		return errors.New("these tiers hold the keys of an agent that served alone, which a cluster would hide: " +
			"remove etcd.endpoints and run `kaiso export`, then join with empty tiers and run `kaiso import`")
	case wasAlone:
		h.assignment = aloneAssignment(h.self.NodeId)
	case assigned:
		h.assignment, h.saved = stored, stored
		if alone {
			h.log.Warn("the tiers belong to a cluster, but etcd.endpoints is empty: serving the last assignment")
		}
	}
	for _, entry := range h.roster.snapshot().Entries {
		h.slots[entry.ShardId] = slot{RosterEntry: entry, problem: errStarting}
	}
	return nil
}

func aloneAssignment(nodeID string) *kaisov1.Assignment {
	return &kaisov1.Assignment{Keyspaces: []*kaisov1.KeyspaceAssignment{{
		Routes: &kaisov1.KeyspaceRoutes{Name: routing.DefaultKeyspace, Id: 1, Partitioning: kaisov1.Partitioning_PARTITIONING_RANGE},
		Shards: []*kaisov1.ShardRecord{{LeaderNodeId: nodeID, Shard: &kaisov1.ShardDescriptor{
			KeyspaceId: 1, ShardId: 1, Epoch: 1, LastReplicaId: 1, Members: []*kaisov1.Member{{ReplicaId: 1, NodeId: nodeID}},
		}}},
	}}}
}

func checkLevel(assignment *kaisov1.Assignment) error {
	if assignment.FeatureLevel > features.Supported {
		return fmt.Errorf("the cluster is at feature level %d, and this agent supports up to %d: run a newer kaiso-agent",
			assignment.FeatureLevel, features.Supported)
	}
	return nil
}

// Register adds the service that other agents call.
func (h *Host) Register(server grpc.ServiceRegistrar) { h.network.Register(server) }

// Assign makes an assignment durable, then serves it. A shard that cannot be founded is no
// error: Report tells of it, and it is tried again. One caller at a time.
func (h *Host) Assign(assignment *kaisov1.Assignment) error {
	if err := checkLevel(assignment); err != nil {
		return err
	}
	assignment = proto.CloneOf(assignment)
	h.table.Load().keepNewerShards(assignment)
	// A full or failing device must not keep the node from the orders that relieve it.
	var err error
	if !proto.Equal(assignment, h.saved) {
		if err = saveRecord(h.storage, assignmentRecord, assignment); err == nil {
			h.saved = assignment
		}
	}
	h.network.SetAddresses(assignment.Nodes)
	h.change(func() { h.assignment = assignment })
	h.foundShards()
	return err
}

// change runs an edit of the assignment or the slots, puts the result in force, and passes on new orders.
func (h *Host) change(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
	next := h.newTable()
	last := h.table.Swap(next)
	for id, s := range next.slots {
		order := next.records[id].GetOrder()
		if s.replica != nil && (last.slots[id].replica != s.replica || !proto.Equal(order, last.records[id].GetOrder())) {
			s.replica.Obey(order)
		}
	}
}

// Reroute puts the replicas' present descriptors into the routes.
func (h *Host) Reroute() { h.change(func() {}) }

// Notify says that the node's report has news. It never blocks.
func (h *Host) Notify() {
	select {
	case h.changed <- struct{}{}:
	default:
	}
}

// Changed signals that a leader, a descriptor or the node's health has changed.
func (h *Host) Changed() <-chan struct{} { return h.changed }

// Report describes the node's replicas, also those that the assignment does not name.
func (h *Host) Report() (reports []*kaisov1.ShardReport) {
	for _, s := range h.table.Load().slots {
		if report := s.report(); report != nil {
			reports = append(reports, report)
		}
	}
	slices.SortFunc(reports, func(a, b *kaisov1.ShardReport) int { return cmp.Compare(a.Shard.ShardId, b.Shard.ShardId) })
	return reports
}

// Scrubbing returns the bytes that scrubs have read, and how many replicas are known to be damaged.
func (h *Host) Scrubbing() (readBytes uint64, damagedReplicas int) {
	for _, r := range h.Running() {
		if r.Report().GetDamage() != "" {
			damagedReplicas++
		}
	}
	return h.node.ScrubPace.ReadBytes(), damagedReplicas
}

// LastIDs returns the greatest IDs of any replica that the node has ever held.
func (h *Host) LastIDs() (keyspaceID, shardID uint64) {
	for id, s := range h.table.Load().slots {
		keyspaceID, shardID = max(keyspaceID, s.KeyspaceId), max(shardID, id)
	}
	return keyspaceID, shardID
}

// Resign hands the node's leaderships on, and waits until that is done or ctx ends.
func (h *Host) Resign(ctx context.Context) {
	replicas := h.Running()
	for _, r := range replicas {
		r.Resign()
	}
	leads := func(r *replica.Replica) bool {
		return r.Leader() == h.self.NodeId && slices.ContainsFunc(shard.Voters(r.Descriptor()), func(m *kaisov1.Member) bool {
			state := h.network.State(m.NodeId)
			return m.NodeId != h.self.NodeId && state.Up && !state.Sick
		})
	}
	for ctx.Err() == nil && slices.ContainsFunc(replicas, leads) {
		time.Sleep(10 * time.Millisecond)
	}
}

// Close closes the replicas and the commit log.
func (h *Host) Close() {
	h.cancel()
	h.network.Close()
	h.workers.Wait()
	// A split that was under way may leave one more replica behind it.
	for replicas := h.Running(); len(replicas) > 0; replicas = h.Running() {
		inParallel(replicas, func(r *replica.Replica) { h.stop(r.Descriptor().ShardId, errStopping) })
	}
	h.node.CommitLog.Close()
}

func inParallel[T any](items []T, work func(T)) {
	var group errgroup.Group
	group.SetLimit(parallelWork)
	for _, item := range items {
		group.Go(func() error {
			work(item)
			return nil
		})
	}
	_ = group.Wait()
}
