package controller

import (
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// clusterIn gives the planners their view of the records, as of now.
func (t *term) clusterIn(s etcdschema.Snapshot) plan.Cluster {
	known := t.known.Load()
	if known == nil || known.Revision != s.Revision {
		known = readCluster(s)
		t.known.Store(known)
	}
	c := *known
	c.Now, c.Elected = t.tenure.read()
	c.RepairAfter = t.RepairAfter
	return c
}

func readCluster(s etcdschema.Snapshot) *plan.Cluster {
	c := &plan.Cluster{
		Revision: s.Revision, Record: etcdschema.Cluster.In(s), Policies: etcdschema.Policies.In(s), NodePlans: etcdschema.NodePlans.In(s),
		Keyspaces: map[uint64]*kaisov1.KeyspaceRecord{}, Shards: map[uint64]*kaisov1.ShardPlan{}, Nodes: map[string]plan.Node{},
	}
	for _, record := range etcdschema.Keyspaces.In(s) {
		c.Keyspaces[record.Id] = record
	}
	for _, shard := range etcdschema.Shards.In(s) {
		c.Shards[shard.Record.GetShard().GetShardId()] = shard
	}
	for id, record := range etcdschema.Nodes.In(s) {
		c.Nodes[id] = plan.Node{
			NodeRecord: record, Live: etcdschema.Presences.Key(id).In(s) != nil, Condition: etcdschema.NodeConditions.Key(id).In(s),
			Report: etcdschema.Reports.Key(id).In(s), Scheme: etcdschema.Schemes.Key(id).In(s), Replicas: map[uint64]*kaisov1.ShardReport{},
		}
	}
	for name, report := range etcdschema.Replicas.In(s) {
		nodeID, _, _ := strings.Cut(name, "/")
		if node, registered := c.Nodes[nodeID]; registered {
			node.Replicas[report.Shard.GetShardId()] = report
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
				etcdschema.Replicas.Of(id).Delete(), etcdschema.NodeConditions.Key(id).Delete(), etcdschema.Schemes.Key(id).Delete())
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
