package bench

import (
	"context"
	"errors"
	"time"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/store"
)

func heat() []row {
	kaiso := realRig("kaiso", "")
	// A disk's seeks are far longer than the least sleep, so these are not slowed.
	hybrid := []lab.Tier{lab.Model("nvme", 1, usualFastShare), lab.Model("hdd", 1, lab.Roomy)}
	onHybrid := &lab.Setup{Name: "kaiso-hybrid", Tiers: hybrid}
	ssds, stock := onSSDs()
	return []row{
		{name: "zipf-hits", target: 0.78, ours: kaiso, baseline: kaiso, measure: shareOffTheLastTier},
		{name: "after-compaction", target: 0.85, ours: kaiso, baseline: kaiso, measure: afterCompaction},
		{name: "slow-writes", target: 0.7, atMost: true, ours: kaiso, baseline: realRig("plain", ""), measure: slowWrites},
		{name: "zipf-files", target: 1.7, ours: onHybrid, baseline: &lab.Setup{Name: "whole-files", Tiers: hybrid},
			measure: againstWholeFiles(lab.Comparison{Mix: workload.C, Rounds: fewRounds, Span: 20 * time.Second})},
		{name: "hdd-mixed", target: 3, ours: onHybrid, baseline: &lab.Setup{Name: "stock-hybrid", Baseline: store.Stock, Tiers: hybrid},
			measure: afterLongWarmUp(1, lab.Comparison{Mix: workload.A, Rounds: fewRounds, Span: 15 * time.Second})},
		{name: "nvme-sata-blocks", target: 1.9, ours: ssds, baseline: stock, measure: compare(ssdGets)},
	}
}

// shareOffTheLastTier counts each read of the last tier as a get that touched it, although a few gets make two.
func shareOffTheLastTier(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	run := func(label string, operations uint64) (gets, slowReads float64, err error) {
		_, err = l.Measure(ctx, label, side, workload.C, runner.Options{Operations: operations})
		report, errReport := side.Report()
		if err = errors.Join(err, errReport); err != nil {
			return 0, 0, err
		}
		return float64(report.MemoryGets + report.DeviceGets), float64(report.Tiers[len(report.Tiers)-1].Reads), nil
	}
	getsBefore, slowBefore, err := run("warm-up", 2*l.Records)
	if err != nil {
		return Result{}, err
	}
	gets, slow, err := run("count", l.Records/5)
	gets, slow = gets-getsBefore, slow-slowBefore
	figure := lab.Ratio{Ours: []float64{gets - slow}, Baseline: []float64{gets}}.Figure()
	figure.Unit = "gets"
	return Result{Figure: figure}, err
}

func afterCompaction(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	return resultOf(l.CompareCompactions(ctx, side, lab.Comparison{Mix: hotspot.Mix, Rounds: manyRounds, Span: 5 * time.Second}))
}

func slowWrites(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
	c := lab.Comparison{Mix: updates, Rounds: fewRounds, Span: 2 * time.Second}
	// Also before the warm-up, or they would reshape the baseline's tree, and its scheme would suit that one.
	if err := errors.Join(withoutTechniques(baseline), l.Warm(ctx, ours, baseline, c), withoutTechniques(baseline)); err != nil {
		return Result{}, err
	}
	// A level that is still growing into its size sends nothing down, which would flatter it.
	const fillingRounds = 2
	result, err := resultOf(l.CompareSlowWrites(ctx, ours, baseline, c, fillingRounds))
	result.Unit, result.Note = "bytes/op", "its two sides are bytes written to the disk for each update"
	return result, err
}

// withoutTechniques keeps a side to the scheme that its local rule has chosen, less all that goes by heat but whole copies.
func withoutTechniques(side *lab.Side) error {
	report, err := side.Report()
	if err != nil {
		return err
	}
	s := report.ProposedScheme
	s.Version, s.BlockCache, s.CacheIndexes, s.KeepHeat = report.Scheme.Version+1, false, false, false
	s.InformedCompaction, s.ReverseCompaction, s.DeferredCompaction, s.StagingCompaction = false, false, false, false
	return side.Apply(s)
}

func againstWholeFiles(c lab.Comparison) measure {
	return func(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
		if err := l.Warm(ctx, ours, baseline, c); err != nil {
			return Result{}, err
		}
		if err := withoutTechniques(baseline); err != nil {
			return Result{}, err
		}
		if err := prepare(ctx, l, baseline, c.Mix); err != nil {
			return Result{}, err
		}
		return compare(c)(ctx, l, ours, baseline)
	}
}
