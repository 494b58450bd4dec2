package store_test

import (
	"errors"
	"slices"
	"testing"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestEachKeyspaceFollowsItsOwnLevelsAndSharesAndIsReported(t *testing.T) {
	config := twoTiers(t)
	config.BlockCacheBytes, config.TableFileBytes = 64<<10, 128<<10
	node, _ := open(t, config)
	const plain, packed, bounded, most = 1, 2, 3, 1 << 20
	scheme, slow := allOn("fast"), allOn("slow").Levels
	for _, level := range slow {
		level.Compression = "zstd"
	}
	scheme.Keyspaces = []*kaisov1.KeyspaceScheme{
		{KeyspaceId: packed, Levels: slow},
		{KeyspaceId: bounded, Shares: []*kaisov1.TierShare{{Tier: "fast", MaxBytes: new(uint64(most))}}},
	}
	must(t, node.ApplyScheme(scheme))
	for id, label := range map[uint64]string{plain: "plain", packed: "packed", bounded: "bounded"} {
		must(t, node.SetKeyspace(label, id))
		instance, err := node.OpenOrCreateInstance(label, store.LSM)
		must(t, err)
		t.Cleanup(instance.Close)
		must(t, node.Settle())
		for range 2 { // Two tables that overlap must be rewritten.
			load(t, instance, 1000)
			must(t, instance.Flush())
		}
		must(t, instance.Compact())
		must(t, instance.WaitForCompactions())
		if err := node.SetKeyspace(label, 9); !errors.Is(err, store.ErrBusy) {
			t.Fatalf("an open instance changed its keyspace: %v", err)
		}
	}
	must(t, errors.Join(node.Settle(), node.Settle()))

	report, err := node.Report()
	must(t, err)
	workload := report.Workload
	if len(workload.Keyspaces) != 3 || len(report.Scheme.Keyspaces) != 2 || workload.Cores == 0 || workload.LogReserveBytes == 0 {
		t.Fatalf("the report is %v", report)
	}
	for i, holds := range []func(fast, slow, logical uint64) bool{
		func(fast, slow, logical uint64) bool { return fast > logical*9/10 && slow == 0 },
		func(fast, slow, logical uint64) bool { return fast == 0 && slow > 0 && slow < logical/4 },
		func(fast, slow, _ uint64) bool { return fast > most/2 && fast <= most && slow > 0 },
	} {
		k := workload.Keyspaces[i]
		if k.KeyspaceId != uint64(i+1) || k.LogicalBytes < 3<<20 || !holds(k.TableBytes[0], k.TableBytes[1], k.LogicalBytes) {
			t.Errorf("keyspace %d is %v", i+1, k)
		}
	}

	scheme.Keyspaces = slices.Repeat(scheme.Keyspaces, 2)
	if err := node.ApplyScheme(scheme); !errors.Is(err, store.ErrInvalid) {
		t.Errorf("a scheme that names a keyspace twice: %v", err)
	}
}
