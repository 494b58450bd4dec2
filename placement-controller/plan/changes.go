package plan

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A planner stops at either of these, to stay within one transaction. The next round does the rest.
	maxChangedShards = 512
	maxChangedBytes  = 256 * size.KiB
	// revisionsPerID ties IDs to etcd's revision, which a restore raises by a billion. So an ID that
	// was given after the snapshot is not given again, even if the nodes that know of it are down.
	revisionsPerID = 1000
)

// Changes are records to write in one transaction.
type Changes struct {
	Record        *kaisov1.ClusterRecord // Nil when unchanged.
	Keyspaces     []*kaisov1.KeyspaceRecord
	Shards        []*kaisov1.ShardPlan
	DroppedShards []uint64
	NodePlans     []*kaisov1.NodePlan
	Conditions    map[string]*kaisov1.NodeCondition // By node ID.
	Policies      []*kaisov1.TierPolicy

	shardBytes int
}

// Sealed returns the changes as they must be written: with a new version if the assignment changes.
func (ch Changes) Sealed(c Cluster) Changes {
	if ch.Record != nil || len(ch.Keyspaces)+len(ch.Shards)+len(ch.DroppedShards)+len(ch.NodePlans) > 0 {
		ch.Record = proto.CloneOf(ch.record(c))
		ch.Record.AssignmentVersion++
	}
	return ch
}

// record returns the cluster's record, to be changed. Its IDs are past any that may be in use.
// It notes a restore, since any write could wipe out the signs of one.
func (ch *Changes) record(c Cluster) *kaisov1.ClusterRecord {
	if ch.Record != nil {
		return ch.Record
	}
	record, floor := &kaisov1.ClusterRecord{}, uint64(c.Revision)/revisionsPerID
	proto.Merge(record, c.Record)
	record.Revision = c.Revision
	if c.restoreUnnoted() {
		record.Restore = &kaisov1.Restore{NoticedAt: timestamppb.New(c.Now), LastKeyspaceId: record.LastKeyspaceId}
	} else if c.restoredAt().After(c.Now) {
		record.Restore.NoticedAt = timestamppb.New(c.Now) // A clock that was ahead must not draw the waits out.
	}
	record.LastKeyspaceId, record.LastShardId = max(record.LastKeyspaceId, floor), max(record.LastShardId, floor)
	for _, node := range c.Nodes {
		record.LastKeyspaceId = max(record.LastKeyspaceId, node.Report.GetLastKeyspaceId())
		record.LastShardId = max(record.LastShardId, node.Report.GetLastShardId())
		for id, report := range node.Replicas {
			record.LastKeyspaceId = max(record.LastKeyspaceId, report.Shard.GetKeyspaceId())
			record.LastShardId = max(record.LastShardId, id)
		}
	}
	ch.Record = record
	return record
}

func (ch *Changes) newShardID(c Cluster) uint64 {
	ch.record(c).LastShardId++
	return ch.Record.LastShardId
}

func (ch *Changes) putShard(plan *kaisov1.ShardPlan) {
	ch.Shards = append(ch.Shards, plan)
	ch.shardBytes += proto.Size(plan)
}

func (ch *Changes) full() bool {
	return len(ch.Shards)+len(ch.DroppedShards) >= maxChangedShards || ch.shardBytes >= int(maxChangedBytes)
}

// Announce gives the assignment the leading controller's address, and a version that agents
// accept: after etcd is restored, theirs is ahead.
func Announce(c Cluster, endpoint string) (changes Changes) {
	version := c.Record.GetAssignmentVersion()
	for _, node := range c.Nodes {
		version = max(version, node.Report.GetAssignmentVersion())
	}
	stale := c.restoreUnnoted() || c.restoredAt().After(c.Now) || c.Revision-c.Record.GetRevision() >= revisionsPerNote
	if stale || endpoint != c.Record.GetControllerEndpoint() {
		record := changes.record(c)
		record.AssignmentVersion, record.ControllerEndpoint = version, endpoint
	}
	return changes
}

// Touch changes nothing but, once sealed, the assignment's version. It goes with a record that no planner writes.
func Touch(c Cluster) (changes Changes) {
	changes.record(c)
	return changes
}
