package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

// With faster models, two cores cannot offer twice the sustained rate. With slower ones, a burst fits the fast tier.
const stallSlowdown = 6

// With few callers, the log's syncs would bound the load, which then would not be open.
var burst = lab.Comparison{Mix: updates.With(workload.Uniform), Rounds: fewRounds, Span: 10 * time.Second, Callers: 64}

func stall() []row {
	ssds := []lab.Tier{lab.Model("nvme", stallSlowdown, usualFastShare), lab.Model("sata", stallSlowdown, lab.Roomy)}
	kaiso, plain := &lab.Setup{Name: "kaiso", Tiers: ssds}, &lab.Setup{Name: "no-overflow", Tiers: ssds}
	b := &bursts{}
	return []row{
		{name: "burst", target: 1.37, ours: kaiso, baseline: plain, measure: b.measured(b.rate)},
		{name: "p99", target: 0.7, atMost: true, ours: kaiso, baseline: plain, measure: b.measured(b.p99)},
		{name: "floor", target: 0.3, ours: kaiso, baseline: plain, measure: b.measured(b.floor)},
		{name: "scans", target: 0.6, ours: kaiso, baseline: plain, measure: b.measured(b.scans)},
	}
}

// bursts is one measurement, of which several rows each take a figure.
type bursts struct {
	lab.Bursts
	offered float64
}

func (b *bursts) measured(figure func() Result) measure {
	return func(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
		if b.Ours == nil {
			if err := b.run(ctx, l, ours, baseline); err != nil {
				return Result{}, err
			}
		}
		return figure(), nil
	}
}

func (b *bursts) run(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) error {
	if err := l.Warm(ctx, ours, baseline, burst); err != nil {
		return err
	}
	report, err := baseline.Report()
	if err != nil {
		return err
	}
	report.Scheme.Version, report.Scheme.OverflowBytes = 1, 0
	if err := baseline.Apply(report.Scheme); err != nil {
		return err
	}
	sustained, err := l.SustainedRate(ctx, baseline, burst, 30*time.Second)
	if err != nil {
		return err
	}
	b.offered = 2 * sustained
	b.Bursts, err = l.CompareBursts(ctx, ours, baseline, burst, b.offered)
	return err
}

// wholeSeconds leaves out the moment after a burst's end.
func wholeSeconds(r runner.Result) []uint64 {
	seconds := max(int(min(r.Elapsed, burst.Span)/time.Second), 1)
	return append(slices.Clone(r.BySecond), make([]uint64, seconds)...)[:seconds]
}

func (b *bursts) rate() Result {
	last := len(b.Ours) - 1
	return Result{
		Figure: b.Of(runner.Result.Rate).Figure(), Note: fmt.Sprintf("each burst offered %s writes a second", console.Count(b.offered)),
		Series: map[string][]uint64{"ours": wholeSeconds(b.Ours[last]), "baseline": wholeSeconds(b.Baseline[last])},
	}
}

func (b *bursts) p99() Result {
	figure := b.Of(func(r runner.Result) float64 { return float64(r.P99.Microseconds()) }).Figure()
	figure.Unit = "µs"
	return Result{Figure: figure, Note: "its two sides are microseconds"}
}

func (b *bursts) floor() Result {
	var ratio lab.Ratio
	for _, r := range b.Ours {
		ratio.Ours, ratio.Baseline = append(ratio.Ours, float64(slices.Min(wholeSeconds(r)))), append(ratio.Baseline, r.Rate())
	}
	return Result{Figure: ratio.Figure(), Note: "its two sides are the worst second and the mean, with the overflow"}
}

func (b *bursts) scans() Result {
	result := Result{Figure: b.Scans.Figure()}
	result.Note = fmt.Sprintf("against the scans just after the same burst without an overflow, it is %.2f", b.ScansBeside.Figure().Value)
	if !b.Overflowed {
		result.Doubts = []string{"the overflow must be in use until the scans end"}
	}
	return result
}
