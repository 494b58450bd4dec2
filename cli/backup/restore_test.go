package backup

import (
	"fmt"
	"testing"

	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestARestoreStartsWithAsManyShardsAsItMay(t *testing.T) {
	for _, c := range []struct {
		partitioning           kaisov1.Partitioning
		shards, keyBytes, want int
	}{
		{kaisov1.Partitioning_PARTITIONING_RANGE, 1, 8, 1},
		{kaisov1.Partitioning_PARTITIONING_RANGE, 1024, 8, 1024},
		{kaisov1.Partitioning_PARTITIONING_RANGE, 3000, 8, 750},
		{kaisov1.Partitioning_PARTITIONING_RANGE, 64, 8192, 16},
		{kaisov1.Partitioning_PARTITIONING_HASH, 3000, 8, 750},
	} {
		shards := make([]*kaisov1.BackupShard, c.shards)
		for i := range shards {
			shards[i] = &kaisov1.BackupShard{End: fmt.Appendf(nil, "%0*d", c.keyBytes, i)}
		}
		interim := interimOf(&kaisov1.Keyspace{Name: "orders", Partitioning: c.partitioning, Quota: &kaisov1.Quota{StoredBytes: 1 << 20}}, shards)
		err := resource.Validate([]*kaisov1.Resource{resource.OfKeyspace(interim)})
		if got := max(len(interim.InitialSplits)+1, int(interim.InitialShards)); got != c.want || interim.Quota != nil || err != nil {
			t.Errorf("%+v: got %d shards, the quota %v and %v", c, got, interim.Quota, err)
		}
	}
}

func TestARestoredKeyspaceGetsAnOddNumberOfReplicasThatFits(t *testing.T) {
	for _, c := range []struct{ had, nodes, want uint32 }{{1, 5, 1}, {2, 2, 1}, {2, 3, 1}, {3, 2, 1}, {3, 3, 3}, {3, 0, 3}, {4, 5, 3}, {5, 4, 3}, {5, 9, 5}} {
		if got := fittingReplicas(c.had, c.nodes); got != c.want {
			t.Errorf("%d replicas on %d nodes become %d, not %d", c.had, c.nodes, got, c.want)
		}
	}
}
