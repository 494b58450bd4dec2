package controller

import (
	"cmp"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// reading is a snapshot as the planners see it.
type reading struct {
	etcdschema.Snapshot
	cluster plan.Cluster
}

// clusterIn gives the planners their view of the records, as of now.
func (t *term) clusterIn(s etcdschema.Snapshot) plan.Cluster {
	c := t.recordsIn(s)
	c.Now, c.Elected = t.tenure.read()
	return c
}

// recordsIn leaves the times out, since reading them begins the tenure.
func (t *term) recordsIn(s etcdschema.Snapshot) plan.Cluster {
	known := cmp.Or(t.known.Load(), &reading{})
	if known.cluster.Nodes == nil || known.Revision != s.Revision {
		known = &reading{s, known.update(s)}
		t.known.Store(known)
	}
	c := known.cluster
	c.RepairAfter, c.TrialPeriod = t.RepairAfter, t.TrialPeriod
	return c
}

// update reads another snapshot. The shards, and each node's replicas, are read only if they have changed.
func (last *reading) update(s etcdschema.Snapshot) plan.Cluster {
	c := plan.Cluster{
		Revision: s.Revision, Record: etcdschema.Cluster.In(s), Policies: etcdschema.Policies.In(s), NodePlans: etcdschema.NodePlans.In(s),
		Rollouts: etcdschema.Rollouts.In(s), Control: etcdschema.SchemeControl.In(s), Shards: last.cluster.Shards,
		Keyspaces: etcdschema.Keyspaces.ByID(s, (*kaisov1.KeyspaceRecord).GetId), Nodes: make(map[string]plan.Node, len(last.cluster.Nodes)),
	}
	if !etcdschema.Shards.Unchanged(last.Snapshot, s) {
		c.Shards = etcdschema.Shards.ByID(s, func(shard *kaisov1.ShardPlan) uint64 { return shard.Record.GetShard().GetShardId() })
	}
	present, conditions, reports := etcdschema.Presences.In(s), etcdschema.NodeConditions.In(s), etcdschema.Reports.In(s)
	schemes, histories := etcdschema.Schemes.In(s), etcdschema.Histories.In(s)
	for id, record := range etcdschema.Nodes.In(s) {
		replicas, table := last.cluster.Nodes[id].Replicas, etcdschema.Replicas.Of(id)
		if replicas == nil || !table.Unchanged(last.Snapshot, s) {
			replicas = table.ByID(s, func(report *kaisov1.ShardReport) uint64 { return report.Shard.GetShardId() })
		}
		c.Nodes[id] = plan.Node{
			NodeRecord: record, Live: present[id] != nil, Condition: conditions[id], Report: reports[id],
			Replicas: replicas, Scheme: schemes[id], History: histories[id],
		}
	}
	return c
}

// planned makes a decision of a planner.
func (t *term) planned(planner func(plan.Cluster) (plan.Changes, error)) decision {
	return func(s etcdschema.Snapshot) ([]clientv3.Op, error) {
		c := t.clusterIn(s)
		changes, err := planner(c)
		if err != nil {
			return nil, err
		}
		t.logChanges(c, changes)
		return writesOf(changes.Sealed(c)), nil
	}
}

// always is planned, for a planner that refuses nothing.
func (t *term) always(planner func(plan.Cluster) plan.Changes) decision {
	return t.planned(func(c plan.Cluster) (plan.Changes, error) { return planner(c), nil })
}

func writesOf(changes plan.Changes) (writes []clientv3.Op) {
	if changes.Record != nil {
		writes = append(writes, etcdschema.Cluster.Put(changes.Record))
	}
	for _, record := range changes.Keyspaces {
		writes = append(writes, etcdschema.Keyspaces.ID(record.Id).Put(record))
	}
	for _, shard := range changes.Shards {
		writes = append(writes, etcdschema.Shards.ID(shard.Record.Shard.ShardId).Put(shard))
	}
	for _, id := range changes.DroppedShards {
		writes = append(writes, etcdschema.Shards.ID(id).Delete())
	}
	for _, node := range changes.NodePlans {
		id := node.Address.NodeId
		writes = append(writes, etcdschema.NodePlans.Key(id).Put(node))
		if node.Removed {
			writes = append(writes, etcdschema.Nodes.Key(id).Delete(), etcdschema.Presences.Key(id).Delete(), etcdschema.Reports.Key(id).Delete(),
				etcdschema.Replicas.Of(id).Delete(), etcdschema.NodeConditions.Key(id).Delete(), etcdschema.Schemes.Key(id).Delete(),
				etcdschema.Histories.Key(id).Delete())
		}
	}
	for id, condition := range changes.Conditions {
		writes = append(writes, etcdschema.NodeConditions.Key(id).Put(condition))
	}
	for _, policy := range changes.Policies {
		writes = append(writes, etcdschema.Policies.Key(policy.Name).Put(policy))
	}
	return writes
}

func (t *term) logChanges(c plan.Cluster, changes plan.Changes) {
	for id, condition := range changes.Conditions {
		t.Log.Info("node changed", "node", c.Nodes[id].Name, "up", condition.Live, "sick", condition.Sick)
	}
	for _, node := range changes.NodePlans {
		t.Log.Info("storing a node", "node", node.Name, "endpoint", node.Address.Endpoint, "draining", node.Draining, "removed", node.Removed)
	}
	for _, record := range changes.Keyspaces {
		t.Log.Info("storing a keyspace", "keyspace", record.Keyspace.Name, "id", record.Id, "deleted", record.PurgeAt != nil, "purged", record.Purged)
	}
	for _, next := range changes.Shards {
		shard := next.Record.Shard
		if step := c.Step(next); step != "" && !proto.Equal(next.Record.Order, c.Shards[shard.ShardId].GetRecord().GetOrder()) {
			t.Log.Info("ordering a step", "shard", shard.ShardId, "epoch", shard.Epoch, "step", step)
		}
	}
}
