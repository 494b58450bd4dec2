package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/workload"
)

// A run that writes must span several fillings of L0. At the usual size, the 45 or so runs would take an hour.
const trialShrink = 10

func control() []row {
	pair := func(fast, slow string, slowdown float64) *lab.Setup {
		return &lab.Setup{Name: fast + "+" + slow, Tiers: []lab.Tier{lab.Model(fast, slowdown, usualFastShare), lab.Model(slow, slowdown, lab.Roomy)}}
	}
	s := &study{
		pairs: []*lab.Setup{pair("pmem", "nvme", pmemSlowdown), pair("pmem", "sata", pmemSlowdown), pair("nvme", "sata", ssdSlowdown)},
		// Updates come between the mixes that read, to replace the files that the first has made hot.
		mixes: []workload.Mix{hotspot.Mix, updates, workload.A},
	}
	kaiso := realRig("kaiso", "")
	return []row{
		{name: "best-scheme", target: 0.95, ours: s.pairs[0], baseline: s.pairs[0], opensItself: true, measure: s.bestScheme},
		{name: "prediction", target: 0.15, atMost: true, ours: s.pairs[0], baseline: s.pairs[0], opensItself: true, measure: s.prediction},
		{name: "shift", target: 60, atMost: true, ours: kaiso, baseline: kaiso, measure: shift},
	}
}

// study tries every level cut for each pair of devices and each mix, once for both rows that sum it up.
type study struct {
	pairs []*lab.Setup
	mixes []workload.Mix

	trials []*trial
}

func (s *study) run(ctx context.Context, usual *lab.Lab) (err error) {
	if s.trials != nil {
		return nil
	}
	options := usual.Options
	options.Records = max(options.Records/trialShrink, lab.LeastRecords)
	l := lab.New(options)
	defer func() { err = errors.Join(err, l.Close()) }()
	pairs := s.pairs
	if l.Quick {
		pairs = pairs[len(pairs)-1:]
	}
	for _, pair := range pairs {
		side, err := l.Loaded(ctx, pair)
		if err != nil {
			return err
		}
		steering := &steering{side: side}
		for _, mix := range s.mixes {
			t := &trial{Lab: l, steering: steering, mix: mix}
			if err := t.run(ctx); err != nil {
				return fmt.Errorf("%s: %w", t.name(), err)
			}
			s.trials = append(s.trials, t)
		}
		if err := l.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (s *study) bestScheme(ctx context.Context, l *lab.Lab, _, _ *lab.Side) (Result, error) {
	if err := s.run(ctx, l); err != nil {
		return Result{}, err
	}
	var ratios []lab.Ratio
	for _, t := range s.trials {
		ratios = append(ratios, t.ratio)
	}
	worst := lab.Worst(ratios)
	return Result{Figure: worst, Note: "the worst is " + worst.Name}, nil
}

// prediction gives, as the two sides of a figure, the predicted and the measured speed of its median run.
func (s *study) prediction(ctx context.Context, l *lab.Lab, _, _ *lab.Side) (Result, error) {
	if err := s.run(ctx, l); err != nil {
		return Result{}, err
	}
	var all []*cut
	var parts []lab.Figure
	for _, t := range s.trials {
		all, parts = append(all, t.cuts...), append(parts, errorsOf(t.name(), t.cuts))
	}
	figure := errorsOf("", all)
	figure.Parts = parts
	return Result{Figure: figure, Note: fmt.Sprintf("the median relative error of %d runs", len(all))}, nil
}

func errorsOf(name string, cuts []*cut) lab.Figure {
	miss := func(c *cut) float64 { return math.Abs(c.predicted/c.measured - 1) }
	sorted := slices.SortedFunc(slices.Values(cuts), func(a, b *cut) int { return cmp.Compare(miss(a), miss(b)) })
	middle := sorted[len(sorted)/2]
	return lab.Figure{
		Name: name, Value: miss(middle), Min: miss(sorted[0]), Max: miss(sorted[len(sorted)-1]),
		Ours: middle.predicted, Baseline: middle.measured, Unit: "ops/s",
	}
}
