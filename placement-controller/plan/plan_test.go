package plan

import (
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// newNode is live, has the tiers fast, slow and scratch, and proposes fast for everything.
func newNode(name string) Node {
	proposed := &kaisov1.Scheme{LogTier: "fast", Reason: "all fits", Tiers: []*kaisov1.TierScheme{{Name: "fast", CacheBytes: 9, WriterLimit: 3}}}
	for range resource.Levels {
		proposed.Levels = append(proposed.Levels, &kaisov1.LevelScheme{Tier: "fast", Compression: "lz4"})
	}
	return Node{
		NodeRecord: &kaisov1.NodeRecord{NodeId: name, Name: name, Labels: map[string]string{"host": name}}, Live: true,
		Replicas: map[uint64]*kaisov1.ShardReport{},
		Report: &kaisov1.NodeReport{Storage: &kaisov1.StorageReport{ProposedScheme: proposed, Tiers: []*kaisov1.TierReport{
			{Name: "fast", Role: "data", CapacityBytes: 100},
			{Name: "slow", Role: "data", CapacityBytes: 1000},
			{Name: "scratch", Role: "cache", CapacityBytes: 10},
		}}},
	}
}

func newCluster(nodes ...Node) Cluster {
	c := Cluster{
		Record: &kaisov1.ClusterRecord{ClusterId: "c"}, Nodes: map[string]Node{}, NodePlans: map[string]*kaisov1.NodePlan{},
		Keyspaces: map[uint64]*kaisov1.KeyspaceRecord{}, Shards: map[uint64]*kaisov1.ShardPlan{}, Policies: map[string]*kaisov1.TierPolicy{},
	}
	for _, node := range nodes {
		c.Nodes[node.NodeId] = node
	}
	return c
}

func (c *Cluster) commit(changes Changes) {
	if changes = changes.Sealed(*c); changes.Record != nil {
		c.Record = changes.Record
	}
	for _, record := range changes.Keyspaces {
		c.Keyspaces[record.Id] = record
	}
	for _, plan := range changes.Shards {
		c.Shards[plan.Record.Shard.ShardId] = plan
	}
	for _, id := range changes.DroppedShards {
		delete(c.Shards, id)
	}
	for _, plan := range changes.NodePlans {
		if c.NodePlans[plan.Address.NodeId] = plan; plan.Removed {
			delete(c.Nodes, plan.Address.NodeId)
		}
	}
	for id, condition := range changes.Conditions {
		node := c.Nodes[id]
		node.Condition = condition
		c.Nodes[id] = node
	}
	for _, policy := range changes.Policies {
		c.Policies[policy.Name] = policy
	}
}

func (c *Cluster) apply(t *testing.T, resources ...*kaisov1.Resource) []kaisov1.Change {
	t.Helper()
	changes, outcomes, err := Admit(*c, resources)
	if err != nil {
		t.Fatal(err)
	}
	c.commit(changes)
	return outcomes
}

func keyspace(name string) *kaisov1.Resource {
	return resource.OfKeyspace(&kaisov1.Keyspace{Name: name})
}

func TestKeyspaceKeepsItsIDAndFixedFields(t *testing.T) {
	c := newCluster()
	c.apply(t, keyspace("a"), keyspace("b"))
	got := c.apply(t, resource.OfKeyspace(&kaisov1.Keyspace{Name: "a", Replicas: 1, Engine: "lsm", Groups: &kaisov1.GroupRule{}}),
		resource.OfKeyspace(&kaisov1.Keyspace{Name: "b", Labels: map[string]string{"team": "x"}}), keyspace("c"))
	if want := []kaisov1.Change{kaisov1.Change_CHANGE_UNCHANGED, kaisov1.Change_CHANGE_CONFIGURED, kaisov1.Change_CHANGE_CREATED}; !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
	if c.Keyspace("b").Id != 2 || c.Keyspace("c").Id != 3 {
		t.Errorf("IDs: %v", c.Keyspaces)
	}
	regrouped := resource.OfKeyspace(&kaisov1.Keyspace{Name: "a", Groups: &kaisov1.GroupRule{PrefixBytes: 4}})
	if _, _, err := Admit(c, []*kaisov1.Resource{regrouped}); err == nil || !strings.Contains(err.Error(), "fixed at creation") {
		t.Errorf("changing groups: %v", err)
	}
}

func TestRestoredEtcdReusesNoID(t *testing.T) {
	node := newNode("a")
	node.Report.AssignmentVersion = 40
	node.Replicas = map[uint64]*kaisov1.ShardReport{20: {Shard: &kaisov1.ShardDescriptor{KeyspaceId: 7, ShardId: 20}}}
	c := newCluster(node)
	c.commit(Announce(c, ""))
	if c.Record.AssignmentVersion != 41 {
		t.Errorf("a node is at version 40, and the cluster at %d", c.Record.AssignmentVersion)
	}
	c.commit(Nodes(c))
	c.apply(t, keyspace("reported"))
	c.commit(Found(c))
	if c.Keyspace("reported").Id != 8 || c.Shards[21] == nil {
		t.Errorf("got %v and %v", c.Keyspaces, c.Shards)
	}

	node.Report.LastKeyspaceId, node.Report.LastShardId = 30, 50
	c.apply(t, keyspace("remembered"))
	c.commit(Found(c))
	if c.Keyspace("remembered").Id != 31 || c.Shards[51] == nil {
		t.Errorf("got %v and %v", c.Keyspaces, c.Shards)
	}

	// No node tells of the IDs that were given after the snapshot.
	c.Revision += 1e9
	c.apply(t, keyspace("bumped"))
	c.commit(Found(c))
	if c.Keyspace("bumped").Id <= maxShards || c.Record.LastShardId <= maxShards {
		t.Errorf("got %v", c.Record)
	}
}

func TestManyShardsAreAdoptedOverSeveralRounds(t *testing.T) {
	node := newNode("a")
	c := newCluster(node)
	c.apply(t, keyspace("k"))
	bounds := firstBounds(&kaisov1.Keyspace{InitialShards: maxChangedShards + 1})
	for i := range uint64(maxChangedShards + 1) {
		node.Replicas[i+1] = &kaisov1.ShardReport{Shard: &kaisov1.ShardDescriptor{KeyspaceId: 1, ShardId: i + 1, Epoch: 2, Start: bounds[i], End: bounds[i+1]}}
	}
	for _, want := range []int{maxChangedShards, maxChangedShards + 1} {
		if c.commit(Found(c)); len(c.Shards) != want {
			t.Fatalf("%d shards are on record; want %d", len(c.Shards), want)
		}
	}
}

func TestFeatureLevelNeedsEveryNode(t *testing.T) {
	old, upgraded := newNode("old"), newNode("upgraded")
	old.Live, old.Report.FeatureLevel, upgraded.Report.FeatureLevel = false, 1, 2
	c := newCluster(old, upgraded)
	c.Record.FeatureLevel = 1
	refused := func(level, supported uint32, want string) {
		t.Helper()
		if _, err := RaiseFeatureLevel(c, level, supported); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("level %d: got %v; want %s", level, err, want)
		}
	}
	refused(2, 2, "not supported by 1 node (old)")
	old.Report.FeatureLevel = 2
	refused(2, 1, "the controller supports")
	changes, err := RaiseFeatureLevel(c, 2, 2)
	if c.commit(changes); err != nil || c.Record.FeatureLevel != 2 {
		t.Fatalf("got %v, %v", c.Record, err)
	}
	refused(1, 2, "cannot be lowered")
}

func TestFollowWaitsForBothHalvesOfASplit(t *testing.T) {
	a, b := newNode("a"), newNode("b")
	c := newCluster(a, b)
	c.commit(Nodes(c))
	c.apply(t, keyspace("k"))
	c.commit(Found(c))
	reports := func(node Node, id, epoch uint64, start, end string) {
		node.Replicas[id] = &kaisov1.ShardReport{Shard: &kaisov1.ShardDescriptor{KeyspaceId: 1, ShardId: id, Epoch: epoch, Start: []byte(start), End: []byte(end)}}
	}
	expect := func(want ...uint64) {
		t.Helper()
		c.commit(Follow(c))
		var epochs []uint64
		for _, shard := range Status(c).Shards {
			epochs = append(epochs, shard.Epoch)
		}
		if !slices.Equal(epochs, want) {
			t.Fatalf("the epochs are %v; want %v", epochs, want)
		}
	}
	reports(a, 1, 3, "", "g")
	expect(1)
	reports(a, 2, 2, "p", "")
	expect(1)
	reports(b, 3, 3, "g", "p")
	reports(b, 1, 2, "", "p")
	expect(3, 3, 2)
	delete(a.Replicas, 1)
	expect(3, 3, 2)
}
