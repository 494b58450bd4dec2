package kaiso

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// routeTable is the best that agents have said about where a keyspace lives. Only its shards'
// leaders change.
type routeTable struct {
	clusterID string
	keyspace  *kaisov1.KeyspaceRoutes
	nodes     map[string]*agent
	shards    map[*kaisov1.ShardRoute]*shard
	// firstSeen is when the client learned of the keyspace's ID.
	firstSeen time.Time

	// outdated is closed when the table is replaced or dropped. If it is dropped, gone says why.
	outdated chan struct{}
	gone     *Error
}

// position is what a call is routed by. It becomes a routing key anew for each attempt, since
// a keyspace that is made again may be partitioned otherwise.
type position struct {
	// One of these is set: a key, a range that has not been begun, or where a range goes on.
	key        []byte
	keys       *kaisov1.KeyRange
	routingKey []byte
	// part narrows keys.
	part Part
	// reverse takes a range from its end.
	reverse bool
}

func (t *routeTable) shardAt(at position) (*shard, *Error) {
	routingKey, find := at.routingKey, routing.ShardOf
	if at.reverse {
		find = routing.ShardBelow
	}
	switch {
	case at.key != nil:
		routingKey = routing.Key(t.keyspace, at.key)
	case at.keys != nil:
		cover, _ := routing.Cover(t.keyspace, routing.SpanOf(at.keys))
		cover = cover.Intersect(routing.Span(at.part))
		if routingKey = cover.Start; at.reverse {
			routingKey = cover.End
		}
	}
	if s := t.shards[find(t.keyspace, routingKey)]; s != nil {
		return s, nil
	}
	return nil, unreachable("no agent is known to hold this part of keyspace %q", t.keyspace.GetName())
}

// merge returns what a table, which may be nil, becomes with an answer about the same keyspace.
// That is the table itself if the answer names at most other leaders.
func (c *Client) merge(old *routeTable, answer *kaisov1.GetRoutesResponse) *routeTable {
	if old == nil {
		old = &routeTable{firstSeen: time.Now()}
	}
	told := answer.GetKeyspace()
	t := &routeTable{
		clusterID: answer.GetClusterId(), firstSeen: old.firstSeen, outdated: make(chan struct{}),
		nodes: map[string]*agent{}, shards: map[*kaisov1.ShardRoute]*shard{},
		keyspace: &kaisov1.KeyspaceRoutes{
			Name: told.GetName(), Id: told.GetId(), Partitioning: told.GetPartitioning(), Groups: told.GetGroups(),
			Shards: latestShards(old.keyspace, told),
		},
	}
	maps.Copy(t.nodes, old.nodes)
	for _, node := range answer.GetNodes() {
		// An address that works is not given up for one that is known not to.
		known, named := t.nodes[node.GetNodeId()], c.agentAt(node.GetEndpoint())
		if known == nil || named.responsive() || known.suspect.Load() {
			t.nodes[node.GetNodeId()] = named
		}
	}
	for _, route := range t.keyspace.Shards {
		t.addShard(route, old)
	}
	if old.keyspace != nil && maps.Equal(t.nodes, old.nodes) && slices.EqualFunc(t.keyspace.Shards, old.keyspace.Shards, sameShard) {
		t = old
	}
	for _, route := range told.GetShards() {
		if kept := routing.ShardOf(t.keyspace, route.GetStart()); t.shards[kept] != nil && sameEpoch(kept, route) {
			t.shards[kept].suggestLeader(t.nodes[route.GetLeaderNodeId()])
		}
	}
	return t
}

func (t *routeTable) addShard(route *kaisov1.ShardRoute, old *routeTable) {
	s := &shard{requestSuffix: requestSuffix(t.keyspace.Name,
		&kaisov1.Route{KeyspaceId: t.keyspace.Id, ShardId: route.ShardId, Epoch: route.Epoch})}
	for _, id := range route.ReplicaNodeIds {
		if replica := t.nodes[id]; replica != nil {
			s.replicas = append(s.replicas, replica)
		}
	}
	if before := routing.ShardOf(old.keyspace, route.Start); old.shards[before] != nil && sameEpoch(before, route) {
		s.leader.Store(old.shards[before].leader.Load())
	}
	if len(s.replicas) > 0 {
		t.shards[route] = s
	}
}

// latestShards gives each routing key to the shard of the greater epoch, and leaves leaders out.
// What a later shard takes of an earlier one's range is cut from it.
func latestShards(known, told *kaisov1.KeyspaceRoutes) (shards []*kaisov1.ShardRoute) {
	var bounds [][]byte
	for _, route := range slices.Concat(known.GetShards(), told.GetShards()) {
		bounds = append(bounds, route.GetStart(), route.GetEnd())
	}
	slices.SortFunc(bounds, bytes.Compare)
	var open *kaisov1.ShardRoute
	for _, bound := range slices.CompactFunc(bounds, bytes.Equal) {
		latest := routing.ShardOf(told, bound)
		if rival := routing.ShardOf(known, bound); latest == nil || rival.GetEpoch() > latest.GetEpoch() {
			latest = rival
		}
		if open != nil {
			if latest != nil && sameEpoch(open, latest) {
				continue
			}
			open.End, open = bound, nil
		}
		if latest != nil {
			open = &kaisov1.ShardRoute{ShardId: latest.ShardId, Epoch: latest.Epoch, Start: bound, ReplicaNodeIds: latest.ReplicaNodeIds}
			shards = append(shards, open)
		}
	}
	return shards
}

func sameEpoch(a, b *kaisov1.ShardRoute) bool { return a.ShardId == b.ShardId && a.Epoch == b.Epoch }

func sameShard(a, b *kaisov1.ShardRoute) bool {
	return sameEpoch(a, b) && bytes.Equal(a.Start, b.Start) && bytes.Equal(a.End, b.End) && slices.Equal(a.ReplicaNodeIds, b.ReplicaNodeIds)
}
