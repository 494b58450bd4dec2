package bench

import (
	"context"
	"time"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/peers"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/store"
)

const usualFastShare = 0.25

// A sleep has a least length, so a row slows all of its models by one of these factors.
const pmemSlowdown, ssdSlowdown = 50, 10

var hotspot = lab.Comparison{Mix: workload.C.With(workload.Hotspot), Rounds: fewRounds, Span: 3 * time.Second}

var updates = workload.Mix{Name: "updates", Percent: [workload.Kinds]int{workload.Update: 100}, Keys: workload.Zipfian}

func realRig(name string, baseline store.Baseline) *lab.Setup {
	return &lab.Setup{Name: name, Baseline: baseline, Tiers: []lab.Tier{lab.Fast(usualFastShare), lab.Disk()}}
}

func core() []row {
	kaiso, stock := realRig("kaiso", ""), realRig("stock", store.Stock)
	agent := realRig("agent", "")
	agent.Nodes = 1
	diskOnly := &lab.Setup{Name: "kaiso-on-disk", Tiers: []lab.Tier{lab.Disk()}}
	roomy := &lab.Setup{Name: "kaiso-all-fast", Tiers: []lab.Tier{lab.Fast(lab.Roomy), lab.Disk()}}
	oneTier := &sweep{mixes: []workload.Mix{workload.C, workload.A}, span: 1500 * time.Millisecond}
	uniformGets := lab.Comparison{Mix: workload.C.With(workload.Uniform), Rounds: fewRounds, Span: 3 * time.Second}
	return []row{
		{name: "synced-load", target: 3, ours: kaiso, baseline: stock, startsEmpty: true, measure: syncedLoad},
		{name: "all-fits", target: 6, ours: roomy, baseline: stock, measure: withLastTierShare(0, 0, compare(uniformGets))},
		{name: "one-tier", target: 0.95, ours: diskOnly, baseline: stock, measure: oneTier.worst},
		{name: "service", target: 0.4, ours: agent, baseline: kaiso,
			measure: compare(lab.Comparison{Mix: workload.B, Rounds: fewRounds, Span: 4 * time.Second})},
	}
}

func tiers() []row {
	kaiso, stock, tuned := realRig("kaiso", ""), realRig("stock", store.Stock), realRig("tuned", store.Tuned)
	// In YCSB's own order, which leaves the mixes that insert for last.
	mixes := &sweep{span: time.Second, mixes: []workload.Mix{
		workload.A, workload.B, workload.C, workload.F, workload.Meta, workload.Nutanix, workload.D, workload.E,
	}}
	return []row{
		{name: "hotspot", target: 3, ours: kaiso, baseline: stock, measure: compare(hotspot)},
		{name: "hotspot-tuned", target: 2, ours: kaiso, baseline: tuned, measure: compare(hotspot)},
		{name: "warm-restart", target: 0.8, ours: kaiso, baseline: kaiso, measure: warmRestart},
		{name: "never-worse", target: 0.9, ours: kaiso, baseline: tuned, measure: mixes.worst},
		{name: "on-average", target: 1.2, ours: kaiso, baseline: tuned, measure: mixes.mean},
		{name: "ycsb-a", target: 2.2, ours: kaiso, baseline: stock,
			measure: compare(lab.Comparison{Mix: workload.A, Rounds: fewRounds, Span: 8 * time.Second})},
	}
}

var ssdGets = lab.Comparison{Mix: workload.C, Rounds: fewRounds, Span: 3 * time.Second}

func onSSDs() (kaiso, stock *lab.Setup) {
	ssds := []lab.Tier{lab.Model("nvme", ssdSlowdown, 0.5), lab.Model("sata", ssdSlowdown, lab.Roomy)}
	return &lab.Setup{Name: "kaiso-ssds", Tiers: ssds}, &lab.Setup{Name: "stock", Baseline: store.Stock, Tiers: ssds}
}

func devices() []row {
	pmem := func(share float64) lab.Tier { return lab.Model("pmem", pmemSlowdown, share) }
	nvme := func(share float64) lab.Tier { return lab.Model("nvme", pmemSlowdown, share) }
	busy := func(name string, baseline store.Baseline) *lab.Setup {
		return &lab.Setup{Name: name, Baseline: baseline, Tiers: []lab.Tier{pmem(lab.Roomy), nvme(lab.Roomy)}, Instances: 8, BackgroundThreads: 16}
	}
	kaiso, stock := onSSDs()
	two := &lab.Setup{Name: "two-tiers", Tiers: []lab.Tier{pmem(usualFastShare), nvme(lab.Roomy)}}
	three := &lab.Setup{Name: "three-tiers", Tiers: []lab.Tier{pmem(usualFastShare), nvme(0.5), lab.Model("sata", pmemSlowdown, lab.Roomy)}}
	return []row{
		// Few and long rounds, since writers pile up only once every instance is compacting. With 16
		// callers or fewer, all-fast averages under 8 writers. The scheme changes in the first such round.
		{name: "pmem-writers", target: 1.2, ours: busy("kaiso", ""), baseline: busy("all-fast", store.AllFast),
			measure: withBaselineWriters(8, lab.Comparison{Mix: workload.A, Rounds: fewRounds, Span: 35 * time.Second, Callers: 32, WholeLeadIn: true})},
		{name: "nvme-sata-c", target: 1.5, ours: kaiso, baseline: stock, measure: compare(ssdGets)},
		// Stock compacts about every 20 seconds, and a round that missed that would be twice as fast.
		// Kaiso's L5 must have reached its size, or its growth would stand in for the merges into L6.
		{name: "nvme-sata-a", target: 2.2, ours: kaiso, baseline: stock,
			measure: afterLongWarmUp(2, lab.Comparison{Mix: workload.A, Rounds: fewRounds, Span: 35 * time.Second})},
		{name: "three-tiers", target: 0.6, ours: three, baseline: two, measure: withLastTierShare(0.25, 1, compare(hotspot))},
	}
}

func cluster() []row {
	onDisk := func(name string, nodes int, peer peers.Kind, cached bool) *lab.Setup {
		return &lab.Setup{Name: name, Tiers: []lab.Tier{lab.Disk()}, Nodes: nodes, Peer: peer, Cached: cached}
	}
	puts := compare(lab.Comparison{Mix: workload.Inserts, Rounds: fewRounds, Span: 15 * time.Second})
	gets := lab.Comparison{Mix: workload.C.With(workload.Uniform), Rounds: fewRounds, Span: 4 * time.Second}
	loneGets := gets
	loneGets.Callers = 1
	agent, kvrocks := onDisk("kaiso-cached", 1, "", true), onDisk("kvrocks-cached", 1, peers.Kvrocks, true)
	return []row{
		{name: "etcd-put", target: 4, ours: onDisk("kaiso-3", 3, "", false), baseline: onDisk("etcd", 3, peers.Etcd, false),
			startsEmpty: true, measure: puts},
		{name: "etcd-get", target: 5, ours: onDisk("kaiso-3-cached", 3, "", true), baseline: onDisk("etcd-cached", 3, peers.Etcd, true),
			measure: compare(gets)},
		{name: "kvrocks-put", target: 4, ours: onDisk("kaiso", 1, "", false), baseline: onDisk("kvrocks", 1, peers.Kvrocks, false),
			startsEmpty: true, measure: puts},
		{name: "kvrocks-get", target: 1.5, ours: agent, baseline: kvrocks, measure: compare(gets)},
		{name: "kvrocks-lone", target: 0.4, ours: agent, baseline: kvrocks, measure: compare(loneGets)},
	}
}

func syncedLoad(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
	return resultOf(l.CompareLoads(ctx, ours, baseline))
}

func warmRestart(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	return resultOf(l.CompareRestarts(ctx, side, lab.Comparison{Mix: hotspot.Mix, Rounds: manyRounds, Span: 5 * time.Second}))
}
