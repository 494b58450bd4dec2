package control

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/etcdschema"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (l *link) applyAssignment(s etcdschema.Snapshot) error {
	cluster := etcdschema.Cluster.In(s)
	if cluster == nil {
		return fmt.Errorf("the record %q is missing from etcd: restore it from a snapshot of etcd", etcdschema.Cluster)
	}
	if err := l.admit(cluster, etcdschema.NodePlans.Key(l.nodeID).In(s)); err != nil {
		return err
	}
	l.mu.Lock()
	older := cluster.AssignmentVersion < l.assignmentVersion
	l.mu.Unlock()
	if older {
		return nil // It comes from a restored etcd, and the controller will write a newer.
	}
	next, err := assemble(s)
	if err == nil && !sameButVersion(next, l.inForce) {
		l.inForce = nil // A failure may leave a part of the next in force.
		err = l.Shards.Assign(next)
	}
	if err != nil {
		return fmt.Errorf("assignment %d is not in force: %w", cluster.AssignmentVersion, err)
	}
	l.inForce = next
	l.mu.Lock()
	defer l.mu.Unlock()
	l.assignmentVersion, l.clusterNodes = next.Version, len(next.Nodes)
	return nil
}

// sameButVersion may change next while it runs.
func sameButVersion(next, last *kaisov1.Assignment) bool {
	version := next.Version
	defer func() { next.Version = version }()
	next.Version = last.GetVersion()
	return proto.Equal(next, last)
}

// assemble makes an assignment of the records of one revision.
func assemble(s etcdschema.Snapshot) (*kaisov1.Assignment, error) {
	cluster := etcdschema.Cluster.In(s)
	assignment := &kaisov1.Assignment{Version: cluster.AssignmentVersion, ClusterId: cluster.ClusterId, FeatureLevel: cluster.FeatureLevel}
	if cluster.ControllerEndpoint != "" {
		assignment.ControllerEndpoints = []string{cluster.ControllerEndpoint}
	}
	assignment.Records = &kaisov1.Records{Principals: etcdschema.SortedPrincipals(s)}
	nodes := etcdschema.NodePlans.In(s)
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		assignment.Records.Nodes = append(assignment.Records.Nodes, nodes[id])
		if !nodes[id].Removed {
			assignment.Nodes = append(assignment.Nodes, nodes[id].Address)
		}
	}
	shards := map[uint64][]*kaisov1.ShardRecord{}
	for _, plan := range etcdschema.Shards.In(s) {
		id := plan.Record.GetShard().GetKeyspaceId()
		shards[id] = append(shards[id], plan.Record)
	}
	byID := func(a, b *kaisov1.KeyspaceRecord) int { return cmp.Compare(a.Id, b.Id) }
	for _, record := range slices.SortedFunc(maps.Values(etcdschema.Keyspaces.In(s)), byID) {
		assignment.Records.Keyspaces = append(assignment.Records.Keyspaces, record)
		switch keyspace := record.Keyspace; {
		case record.Purged:
			assignment.PurgedKeyspaceIds = append(assignment.PurgedKeyspaceIds, record.Id)
		case len(shards[record.Id]) == 0:
		case !sortCover(shards[record.Id]):
			return nil, fmt.Errorf("the shards of keyspace %s in etcd leave a gap or overlap: restore them from a snapshot of etcd", keyspace.GetName())
		default:
			assignment.Keyspaces = append(assignment.Keyspaces, &kaisov1.KeyspaceAssignment{
				Routes: &kaisov1.KeyspaceRoutes{Name: keyspace.GetName(), Id: record.Id, Partitioning: keyspace.GetPartitioning(), Groups: keyspace.GetGroups()},
				Engine: keyspace.GetEngine(), DefaultTtl: keyspace.GetDefaultTtl(), Split: keyspace.GetSplit(),
				Shards: shards[record.Id], Deleted: record.PurgeAt != nil, Quota: keyspace.GetQuota(), OverStoredQuota: record.OverStoredQuota,
				Paused: record.PendingSwap != nil, LastSwap: record.LastSwap,
			})
		}
	}
	return assignment, nil
}

// sortCover puts shards in the order of their ranges, and tells whether those hold each routing key once.
func sortCover(shards []*kaisov1.ShardRecord) bool {
	slices.SortFunc(shards, func(a, b *kaisov1.ShardRecord) int { return bytes.Compare(a.Shard.GetStart(), b.Shard.GetStart()) })
	var end []byte
	for i, record := range shards {
		if !bytes.Equal(record.Shard.GetStart(), end) || i > 0 && len(end) == 0 {
			return false
		}
		end = record.Shard.GetEnd()
	}
	return len(end) == 0
}
