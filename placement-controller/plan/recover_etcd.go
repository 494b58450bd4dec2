package plan

import (
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// idLeap takes IDs and the assignment's version past any that a later assignment, on a node that is down, can have.
	idLeap = 1_000_000_000
	// restAfterRecovery gives an operator time to apply the policies again, before replicas are balanced without them.
	restAfterRecovery = time.Hour
)

// RecoverEtcd returns all the records of an agent's assignment. They need more than one transaction,
// and are not to be sealed.
func RecoverEtcd(c Cluster, a *kaisov1.Assignment) (Changes, error) {
	records := a.GetRecords()
	if a.ClusterId == "" || len(records.GetNodes()) == 0 ||
		slices.ContainsFunc(records.Nodes, func(n *kaisov1.NodePlan) bool { return n.Address.GetNodeId() == "" }) ||
		slices.ContainsFunc(records.Keyspaces, func(k *kaisov1.KeyspaceRecord) bool { return k.Keyspace == nil }) {
		return Changes{}, errors.New("the assignment is not a whole one: take it from an agent of the cluster")
	}
	if c.Record != nil && len(c.Nodes)+len(c.NodePlans) > 0 {
		return Changes{}, errors.New("etcd holds another cluster, which nodes have joined: give the controller an empty etcd, " +
			"and start no agent with empty tiers until this is done")
	}
	var lastKeyspaceID, lastShardID uint64
	for _, keyspace := range records.Keyspaces {
		lastKeyspaceID = max(lastKeyspaceID, keyspace.Id)
	}
	changes := Changes{Keyspaces: records.Keyspaces, NodePlans: records.Nodes}
	now := timestamppb.New(c.Now)
	for _, keyspace := range a.Keyspaces {
		for _, record := range keyspace.Shards {
			if record.Shard == nil {
				return Changes{}, errors.New("the assignment has a shard without a descriptor: take it from an agent of the cluster")
			}
			lastShardID = max(lastShardID, record.Shard.ShardId)
			changes.putShard(&kaisov1.ShardPlan{
				Record: record, OrderedAt: now, RestUntil: timestamppb.New(c.Now.Add(restAfterRecovery)), Scrub: c.unscrubbed(),
			})
		}
	}
	// The version has made each earlier recovery's leap too, even if nothing is left of the IDs that it gave.
	changes.Record = &kaisov1.ClusterRecord{
		ClusterId: a.ClusterId, FeatureLevel: a.FeatureLevel, AssignmentVersion: a.Version + idLeap, Revision: c.Revision,
		LastKeyspaceId: max(lastKeyspaceID, a.Version) + idLeap, LastShardId: max(lastShardID, a.Version) + idLeap,
		Restore: &kaisov1.Restore{NoticedAt: now, LastKeyspaceId: lastKeyspaceID},
	}
	return changes, nil
}
