package plan

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestUsageCountsOneCopyAsLogicalAndAllAsPhysical(t *testing.T) {
	c := newCluster(newNode("a"), newNode("b"), newNode("c"))
	c.commit(Nodes(c))
	c.apply(t, resource.OfKeyspace(&kaisov1.Keyspace{Name: "k", Replicas: 3}))
	c.commit(Found(c))
	for _, node := range c.Nodes {
		node.Replicas[1] = &kaisov1.ShardReport{Bytes: 1}
		node.Report.Storage.Workload = &kaisov1.WorkloadReport{Keyspaces: []*kaisov1.KeyspaceWorkload{
			{KeyspaceId: 1, LogicalBytes: 100, TableBytes: []uint64{10, 40, 0}, CacheBytes: []uint64{0, 0, 5}}, {KeyspaceId: 9},
		}}
	}
	want := &kaisov1.KeyspaceUsage{KeyspaceId: 1, LogicalBytes: 100, Tiers: []*kaisov1.TierUsage{
		{Tier: "fast", TableBytes: 30}, {Tier: "slow", TableBytes: 120}, {Tier: "scratch", CacheBytes: 15},
	}}
	if got := Status(c).Usage; len(got) != 1 || !proto.Equal(got[0], want) {
		t.Errorf("got %v; want %v", got, want)
	}
}
