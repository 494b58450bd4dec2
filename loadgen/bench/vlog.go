package bench

import (
	"context"
	"time"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/store"
)

func vlog() []row {
	pair := func(suffix string, disk lab.Tier) (ours, baseline *lab.Setup) {
		tiers := []lab.Tier{lab.Fast(usualFastShare), disk}
		return &lab.Setup{Name: "vlog" + suffix, Tiers: tiers, Engine: store.ValueLog}, &lab.Setup{Name: "lsm" + suffix, Tiers: tiers}
	}
	ours, lsm := pair("", lab.Disk())
	tight := lab.Disk()
	tight.Share = 1.5
	oursTight, lsmTight := pair("-tight", tight)
	mix := func(mix workload.Mix, span time.Duration) measure {
		return compare(lab.Comparison{Mix: mix, Rounds: fewRounds, Span: span})
	}
	// Scans come last, since they insert, and they change where the values lie.
	return []row{
		{name: "ycsb-c", target: 1, ours: ours, baseline: lsm, measure: compare(lab.Comparison{Mix: workload.C, Rounds: manyRounds, Span: time.Second})},
		{name: "ycsb-a", target: 1.5, ours: ours, baseline: lsm, measure: mix(workload.A, 8*time.Second)},
		{name: "combining", target: 1.3, ours: ours, baseline: ours, measure: readCombining},
		{name: "ycsb-e", target: 0.35, ours: ours, baseline: lsm, measure: mix(workload.E, 4*time.Second)},
		{name: "slow-writes", target: 0.5, atMost: true, ours: oursTight, baseline: lsmTight, measure: overwrites},
	}
}

func readCombining(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	return resultOf(l.CompareCombining(ctx, side, lab.Comparison{Mix: workload.C.With(workload.Uniform), Rounds: manyRounds, Span: time.Second, Callers: 64}))
}

func overwrites(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
	const fullOverwrites = 2
	result, err := resultOf(l.CompareSlowWrites(ctx, ours, baseline, lab.Comparison{Mix: updates.With(workload.Uniform), Rounds: fewRounds}, fullOverwrites))
	result.Unit, result.Note = "bytes/op", "its two sides are bytes written to the disk for each update"
	return result, err
}
