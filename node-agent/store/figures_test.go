package store_test

import (
	"testing"
	"time"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// repeatUntil runs work until the node's report shows something.
func repeatUntil(t *testing.T, node *store.Node, work func(), shows func(*kaisov1.StorageReport) bool) *kaisov1.StorageReport {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; {
		work()
		report, err := node.Report()
		must(t, err)
		if shows(report) {
			return report
		}
		if time.Now().After(deadline) {
			t.Fatalf("the report stays at %v", report)
		}
	}
}

func TestGetsTellWhichTierServedThem(t *testing.T) {
	t.Parallel()
	const keys, memory, fast, slow = 1000, -1, 0, 1
	node, instance := open(t, twoTiers(t))
	scheme := allOn("slow")
	scheme.Tiers = []*kaisov1.TierScheme{{Name: "fast", CacheBytes: 64 << 20}}
	must(t, node.ApplyScheme(scheme))
	tierOf := func(i int) int {
		var reads store.Reads
		reads.Add(store.Data, key(i))
		must(t, instance.Get(&reads))
		return reads.TierRead(0)
	}
	load(t, instance, keys)
	fromMemtable := tierOf(0)
	must(t, instance.Flush())
	if fromTable := tierOf(0); fromMemtable != memory || fromTable != slow {
		t.Errorf("a key came from tier %d, and after a flush from %d", fromMemtable, fromTable)
	}
	if report, err := node.Report(); err != nil || report.MemoryGets != 1 || report.DeviceGets != 1 {
		t.Errorf("after a hit and a miss, the report is %v, %v", report, err)
	}

	// Each of these keys has a block of its own, so none is in the block cache.
	next, last := keys, slow
	report := repeatUntil(t, node, func() {
		must(t, node.Settle())
		next--
		last = tierOf(next)
	}, func(*kaisov1.StorageReport) bool { return last != slow })
	if last != fast || report.Tiers[fast].CacheReads == 0 || report.Tiers[slow].CacheReads != 0 {
		t.Errorf("a hot table was read on tier %d, and the tiers are %v", last, report.Tiers)
	}
}

func TestMovesUnderWayAreReported(t *testing.T) {
	t.Parallel()
	node, instance := open(t, twoTiers(t))
	must(t, node.ApplyScheme(allOn("fast")))
	load(t, instance, 800)
	must(t, instance.Flush())
	// The table goes to and fro, until it is seen on its way.
	tiers, settled := [2]string{"fast", "slow"}, make(chan error, 1)
	settled <- nil
	defer func() { <-settled }()
	report := repeatUntil(t, node, func() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-settled:
			tiers[0], tiers[1] = tiers[1], tiers[0]
			scheme := allOn(tiers[0])
			scheme.MigrationBytesPerSecond = 1 << 20
			err := node.ApplyScheme(scheme)
			go func() { settled <- node.Settle() }()
			must(t, err)
		}
	}, func(r *kaisov1.StorageReport) bool { return len(r.Moves) > 0 })
	if move := report.Moves[0]; move.ToTier != tiers[0] || move.FromTier != tiers[1] || move.Bytes < 2<<20 || move.CacheFill {
		t.Errorf("a table on its way to %s shows as %v", tiers[0], move)
	}
}

func TestStallsAreTimed(t *testing.T) {
	t.Parallel()
	stall := func(config store.Config, seconds func(*kaisov1.StorageReport) float64) {
		config.Unlogged, config.SkipProfiling, config.Tiers = true, true, twoTiers(t).Tiers[1:]
		config.Tiers[0].Model = &store.Model{Preset: "hdd"}
		node, instance := open(t, config)
		repeatUntil(t, node, func() {
			for range 4 {
				load(t, instance, 600)
			}
		}, func(r *kaisov1.StorageReport) bool { return seconds(r) > 0 })
	}
	stall(store.Config{MemtableBudgetBytes: 1 << 20}, (*kaisov1.StorageReport).GetMemoryStallSeconds)
	stall(store.Config{MemtableBytes: 256 << 10}, (*kaisov1.StorageReport).GetCompactionStallSeconds)
}
