package host

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// table is an assignment and the node's replicas at one moment, indexed. It never changes.
type table struct {
	self       string              // This node's ID.
	assignment *kaisov1.Assignment // Nil until the node has had one.
	slots      map[uint64]slot
	records    map[uint64]*kaisov1.ShardRecord
	assigned   map[uint64]*kaisov1.KeyspaceAssignment
	// These leave deleted keyspaces out.
	byName map[string]*Keyspace
	byID   map[uint64]*Keyspace
}

func (h *Host) newTable() *table {
	t := &table{
		self: h.self.NodeId, assignment: h.assignment, slots: maps.Clone(h.slots), records: map[uint64]*kaisov1.ShardRecord{},
		assigned: map[uint64]*kaisov1.KeyspaceAssignment{}, byName: map[string]*Keyspace{}, byID: map[uint64]*Keyspace{},
	}
	local := map[uint64][]*kaisov1.ShardRecord{}
	for _, r := range t.running() {
		d := r.Descriptor()
		local[d.KeyspaceId] = append(local[d.KeyspaceId], &kaisov1.ShardRecord{Shard: d})
	}
	for _, assigned := range h.assignment.GetKeyspaces() {
		id := assigned.Routes.GetId()
		t.assigned[id] = assigned
		for _, record := range assigned.Shards {
			t.records[record.Shard.GetShardId()] = record
		}
		if !assigned.Deleted {
			k := &Keyspace{DefaultTTLMs: shard.Milliseconds(assigned.DefaultTtl), LastSwap: assigned.LastSwap, paused: assigned.Paused, host: h, table: t}
			k.Routes = withShards(assigned.Routes, routesOf(overlay(assigned.Shards, local[id])))
			k.Meter = h.meterOf(assigned, t, k.Routes)
			t.byName[k.Routes.Name], t.byID[id] = k, k
		}
	}
	t.noteRecoveries(h.toldFirst)
	return t
}

func (t *table) running() (replicas []*replica.Replica) {
	for _, s := range t.slots {
		if s.replica != nil {
			replicas = append(replicas, s.replica)
		}
	}
	return replicas
}

func (t *table) purged(keyspaceID uint64) bool {
	return slices.Contains(t.assignment.GetPurgedKeyspaceIds(), keyspaceID)
}

// keepNewerShards keeps an assignment from a restored etcd from taking a keyspace back to earlier
// epochs, until the controller has caught up with the reports.
func (t *table) keepNewerShards(next *kaisov1.Assignment) {
	older := func(record *kaisov1.ShardRecord) bool {
		return record.Shard.GetEpoch() < t.records[record.Shard.GetShardId()].GetShard().GetEpoch()
	}
	for _, keyspace := range next.Keyspaces {
		if known := t.assigned[keyspace.Routes.GetId()]; known != nil && slices.ContainsFunc(keyspace.Shards, older) {
			keyspace.Shards = known.Shards
		}
	}
}

// overlay gives each routing key to the record of the greatest epoch that holds it. `base` is in
// order and covers all keys, and so does the result. Where it lacks the child of a split, the
// parent's older record keeps those keys, since its members are the ones to ask.
func overlay(base, others []*kaisov1.ShardRecord) []*kaisov1.ShardRecord {
	result := slices.Clone(base)
	slices.SortFunc(others, func(a, b *kaisov1.ShardRecord) int { return cmp.Compare(a.Shard.Epoch, b.Shard.Epoch) })
	for _, other := range others {
		span := shard.SpanOf(other.Shard)
		first, _ := slices.BinarySearchFunc(result, span.Start, func(record *kaisov1.ShardRecord, start []byte) int {
			if (routing.Span{End: record.Shard.End}).Contains(start) {
				return 1
			}
			return -1
		})
		last := first
		for last < len(result) && !shard.SpanOf(result[last].Shard).Intersect(span).Empty() {
			last++
		}
		// Shards never merge, so a newer record lies within one older record.
		if last == first+1 && result[first].Shard.Epoch < other.Shard.Epoch {
			result = slices.Replace(result, first, last, carve(result[first], other)...)
		}
	}
	return result
}

// carve returns the inner record, between what is left of the outer one.
func carve(outer, inner *kaisov1.ShardRecord) (parts []*kaisov1.ShardRecord) {
	part := func(start, end []byte) *kaisov1.ShardRecord {
		rest := proto.CloneOf(outer)
		rest.Shard.Start, rest.Shard.End = start, end
		return rest
	}
	if !bytes.Equal(outer.Shard.Start, inner.Shard.Start) {
		parts = append(parts, part(outer.Shard.Start, inner.Shard.Start))
	}
	parts = append(parts, inner)
	if !bytes.Equal(outer.Shard.End, inner.Shard.End) {
		parts = append(parts, part(inner.Shard.End, outer.Shard.End))
	}
	return parts
}

func routesOf(records []*kaisov1.ShardRecord) []*kaisov1.ShardRoute {
	routes := make([]*kaisov1.ShardRoute, len(records))
	for i, record := range records {
		d := record.Shard
		routes[i] = &kaisov1.ShardRoute{ShardId: d.ShardId, Epoch: d.Epoch, Start: d.Start, End: d.End, LeaderNodeId: record.LeaderNodeId}
		for _, voter := range shard.Voters(d) {
			routes[i].ReplicaNodeIds = append(routes[i].ReplicaNodeIds, voter.NodeId)
		}
	}
	return routes
}

func withShards(keyspace *kaisov1.KeyspaceRoutes, shards []*kaisov1.ShardRoute) *kaisov1.KeyspaceRoutes {
	return &kaisov1.KeyspaceRoutes{
		Name: keyspace.GetName(), Id: keyspace.GetId(), Partitioning: keyspace.GetPartitioning(), Groups: keyspace.GetGroups(), Shards: shards,
	}
}

// Running returns the node's replicas that have started and not stopped, as of a moment ago.
func (h *Host) Running() []*replica.Replica { return h.table.Load().running() }
