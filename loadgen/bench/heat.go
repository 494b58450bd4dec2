package bench

import (
	"context"
	"errors"
	"time"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

func heat() []row {
	kaiso := realRig("kaiso", "")
	// A disk's seeks are far longer than the least sleep, so these are not slowed.
	hybrid := []lab.Tier{lab.Model("nvme", 1, usualFastShare), lab.Model("hdd", 1, lab.Roomy)}
	ssds, stock := onSSDs()
	return []row{
		{name: "zipf-hits", target: 0.78, ours: kaiso, baseline: kaiso, measure: shareOffTheLastTier},
		{name: "zipf-files", target: 1.7, ours: &lab.Setup{Name: "kaiso-hybrid", Tiers: hybrid}, baseline: &lab.Setup{Name: "whole-files", Tiers: hybrid},
			measure: againstWholeFiles(lab.Comparison{Mix: workload.C, Rounds: fewRounds, Span: 20 * time.Second})},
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

// againstWholeFiles gives the baseline the scheme that its local rule chose for the mix, less the block cache.
func againstWholeFiles(c lab.Comparison) measure {
	return func(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
		if err := l.Warm(ctx, ours, baseline, c); err != nil {
			return Result{}, err
		}
		report, err := baseline.Report()
		if err != nil {
			return Result{}, err
		}
		scheme := report.Scheme
		scheme.Version, scheme.BlockCache, scheme.CacheIndexes = 1, false, false
		if err := baseline.Apply(scheme); err != nil {
			return Result{}, err
		}
		const passes = 4
		for range passes {
			if err := l.Prepare(ctx, baseline, c.Mix); err != nil {
				return Result{}, err
			}
		}
		return compare(c)(ctx, l, ours, baseline)
	}
}
