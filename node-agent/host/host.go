// Package host keeps the set of shards that a node serves, and finds the shard of a key.
package host

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// aloneLabel is the instance of an agent without a cluster. No cluster's shard has this label.
const aloneLabel = "alone"

// Options describe the node.
type Options struct {
	Endpoint, Zone string
	// Alone serves one keyspace, "default", unless the node has had an assignment.
	Alone bool
	Shard shard.Options
}

// Host is a node's shards. Its methods are safe for concurrent use, until Close.
type Host struct {
	node    *store.Node
	self    *kaisov1.NodeAddress
	options Options
	table   atomic.Pointer[table]

	mu       sync.Mutex // Held to change the table.
	created  []string
	replicas map[string]*replica // By label. One that is no longer assigned stays open, unrouted.
}

// replica is a shard on this node, or the reason why it cannot serve.
type replica struct {
	instance *store.Instance
	shard    *shard.Shard
	problem  error
}

// Open serves the node's last assignment, without asking anyone. The node must outlive the host.
func Open(node *store.Node, options Options) (*Host, error) {
	identity, err := node.Identity()
	if err != nil {
		return nil, err
	}
	h := &Host{
		node: node, options: options, replicas: map[string]*replica{},
		self: &kaisov1.NodeAddress{NodeId: identity.NodeID, Endpoint: options.Endpoint, Zone: options.Zone},
	}
	if h.created, err = loadCreated(node); err != nil {
		return nil, err
	}
	assignment, err := loadAssignment(node)
	switch {
	case err != nil:
		return nil, err
	case !options.Alone && slices.Contains(h.created, aloneLabel):
		return nil, errors.New("these tiers hold the keys of an agent that served alone, which a cluster would hide: " +
			"remove etcd.endpoints and run `kaiso export`, then join with empty tiers and run `kaiso import`")
	case options.Alone && assignment == nil:
		h.serve(h.aloneAssignment(), func(uint64, uint64) string { return aloneLabel })
	default:
		if options.Alone {
			options.Shard.Log.Warn("the tiers belong to a cluster, but etcd.endpoints is empty: serving the last assignment")
		}
		h.serve(assignment, shardLabel)
	}
	return h, nil
}

func (h *Host) aloneAssignment() *kaisov1.Assignment {
	id := h.self.NodeId
	return &kaisov1.Assignment{Keyspaces: []*kaisov1.KeyspaceAssignment{{Routes: &kaisov1.KeyspaceRoutes{
		Name: routing.DefaultKeyspace, Id: 1, Partitioning: kaisov1.Partitioning_PARTITIONING_RANGE,
		Shards: []*kaisov1.ShardRoute{{ShardId: 1, Epoch: 1, LeaderNodeId: id, ReplicaNodeIds: []string{id}}},
	}}}}
}

const shardLabelFormat = "keyspace-%d-shard-%d"

func shardLabel(keyspaceID, shardID uint64) string {
	return fmt.Sprintf(shardLabelFormat, keyspaceID, shardID)
}

// Assign makes an assignment durable, then serves it. A shard that cannot be opened is no
// error: Report tells of it, and the next Assign tries it again. Nothing is ever deleted.
func (h *Host) Assign(assignment *kaisov1.Assignment) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !proto.Equal(assignment, h.table.Load().assignment) {
		if err := saveAssignment(h.node, assignment); err != nil {
			return fmt.Errorf("store the assignment: %w", err)
		}
	}
	h.serve(proto.CloneOf(assignment), shardLabel)
	return nil
}

func (h *Host) serve(assignment *kaisov1.Assignment, label func(keyspaceID, shardID uint64) string) {
	t := newTable(assignment, h.self)
	for _, assigned := range assignment.GetKeyspaces() {
		keyspace := t.add(assigned)
		for _, route := range keyspace.Routes.GetShards() {
			if !slices.Contains(route.ReplicaNodeIds, h.self.NodeId) {
				continue
			}
			r := &replica{problem: unsupported(assigned, route)}
			if r.problem == nil {
				r = h.replica(label(keyspace.Routes.Id, route.ShardId))
			}
			if r.problem != nil {
				h.options.Shard.Log.Error("a shard cannot serve",
					"keyspace", keyspace.Routes.Name, "shard", route.ShardId, "error", r.problem)
			}
			keyspace.replicas[route.ShardId] = r
		}
	}
	t.created = h.created
	h.table.Store(t)
}

func unsupported(keyspace *kaisov1.KeyspaceAssignment, route *kaisov1.ShardRoute) error {
	var feature string
	switch partitioning := keyspace.Routes.Partitioning; {
	case cmp.Or(keyspace.Engine, "lsm") != "lsm":
		feature = fmt.Sprintf("the engine %q", keyspace.Engine)
	case partitioning > kaisov1.Partitioning_PARTITIONING_HASH:
		feature = partitioning.String()
	case len(route.ReplicaNodeIds) > 1:
		feature = "more than one replica"
	default:
		return nil
	}
	return fmt.Errorf("this agent does not support %s: run the controller's version of kaiso-agent", feature)
}

func (h *Host) replica(label string) *replica {
	if r := h.replicas[label]; r != nil {
		return r
	}
	r, err := h.open(label)
	if err != nil {
		return &replica{problem: err}
	}
	h.replicas[label] = r
	return r
}

// open creates a shard only if this node never has. It records that before the shard takes
// a write, so that lost files can never pass for an empty shard.
func (h *Host) open(label string) (*replica, error) {
	existed := slices.Contains(h.created, label)
	openInstance, openShard := h.node.OpenOrCreateInstance, shard.Create
	if existed {
		openInstance, openShard = h.node.OpenInstance, shard.Open
	}
	instance, err := openInstance(label)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("this node created the instance %s, which is gone: restore the tiers' files", label)
	} else if err != nil {
		return nil, fmt.Errorf("open the instance %s: %w", label, err)
	}
	options := h.options.Shard
	options.Log = options.Log.With("instance", label)
	r := &replica{instance: instance}
	if r.shard, err = openShard(instance, options); err != nil {
		instance.Close()
		return nil, err
	}
	// RocksDB would not miss a replayed log that went astray, so their writes go into a table now.
	if err := instance.Flush(); err != nil {
		options.Log.Warn("could not flush the replayed writes", "error", err)
	}
	if !existed {
		created := append(slices.Clip(h.created), label)
		if err := saveCreated(h.node, created); err != nil {
			r.close()
			return nil, fmt.Errorf("record the instance %s: %w", label, err)
		}
		h.created = created
	}
	options.Log.Info("opened a shard", "new", !existed)
	return r, nil
}

func (r *replica) close() {
	r.shard.Close()
	r.instance.Close()
}

// Report describes the node's shards. One that cannot write does not count as serving,
// though it answers reads.
func (h *Host) Report() []*kaisov1.ShardReport {
	t := h.table.Load()
	return append(t.reportAssigned(), t.reportUnassigned()...)
}

// reportUnassigned keeps a controller whose etcd was restored from giving a forgotten shard's
// IDs, and so its keys, to a new keyspace.
func (t *table) reportUnassigned() (reports []*kaisov1.ShardReport) {
	for _, label := range t.created {
		report := &kaisov1.ShardReport{Shard: &kaisov1.ShardDescriptor{}, Problem: "the assignment does not name it"}
		if _, err := fmt.Sscanf(label, shardLabelFormat, &report.Shard.KeyspaceId, &report.Shard.ShardId); err != nil {
			continue // It is aloneLabel.
		}
		if k := t.byID[report.Shard.KeyspaceId]; k == nil || k.replicas[report.Shard.ShardId] == nil {
			reports = append(reports, report)
		}
	}
	return reports
}

func (t *table) reportAssigned() (reports []*kaisov1.ShardReport) {
	for _, keyspace := range t.keyspaces {
		for _, route := range keyspace.Routes.GetShards() {
			r := keyspace.replicas[route.ShardId]
			if r == nil {
				continue
			}
			problem := ""
			if r.problem != nil {
				problem = keyspace.broken(route, r).Message
			} else {
				problem = r.shard.Problem()
			}
			reports = append(reports, &kaisov1.ShardReport{
				Shard:   &kaisov1.ShardDescriptor{KeyspaceId: keyspace.Routes.Id, ShardId: route.ShardId, Epoch: route.Epoch},
				Leading: problem == "", Problem: problem,
			})
		}
	}
	return reports
}

// Close closes the shards. No call to them may be in progress.
func (h *Host) Close() {
	for _, r := range h.replicas {
		r.close()
	}
}
