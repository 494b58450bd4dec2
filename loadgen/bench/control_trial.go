package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A node reports means over 5 seconds, so the planner sees none of the first reports.
	unseenTicks, seenTicks = 5, 3
	readSpan, writeSpan    = time.Second, 3 * time.Second
	// One run can be this far from the next.
	closeCall = 0.95
)

// trial is one mix on one pair of devices. The planner chooses and predicts from what it sees under the
// local rule, before any cut has run.
type trial struct {
	*lab.Lab
	*steering
	mix workload.Mix

	cuts  []*cut
	ratio lab.Ratio // The planner's scheme against the best.
}

// cut is a scheme with the levels above some level on the fast tier, and the rest on the slow one.
type cut struct {
	name                string
	scheme              *kaisov1.Scheme
	predicted, measured float64
}

func (t *trial) name() string { return t.side.Name + ", " + t.mix.String() }

func (t *trial) run(ctx context.Context) (err error) {
	report, err := t.observe(ctx)
	if err != nil {
		return err
	}
	chosen := t.listCuts(report)
	for _, c := range t.cuts {
		prediction, modelled := t.advice.Predict(c.scheme)
		if !modelled {
			return errors.New(strings.Join(t.advice.Reasons, "; "))
		}
		c.predicted = prediction.Mixed
		if c.measured, err = t.measure(ctx, c); err != nil {
			return err
		}
		if t.Verbose {
			t.Console.Printf("  %s, %s: predicted %s, measured %s", t.name(), c.name, console.Count(c.predicted), console.Count(c.measured))
		}
	}
	best := slices.MaxFunc(t.cuts, func(a, b *cut) int { return cmp.Compare(a.measured, b.measured) })
	t.ratio = lab.Ratio{Name: t.name(), Ours: []float64{chosen.measured}, Baseline: []float64{best.measured}}
	if chosen.measured >= closeCall*best.measured {
		return nil
	}
	// The best of several single runs is partly luck, so a clear winner meets the planner's scheme again.
	t.ratio.Ours, t.ratio.Baseline = nil, nil
	for range t.count(fewRounds) {
		theirs, errTheirs := t.measure(ctx, best)
		ours, errOurs := t.measure(ctx, chosen)
		if err := cmp.Or(errTheirs, errOurs); err != nil {
			return err
		}
		t.ratio.Ours, t.ratio.Baseline = append(t.ratio.Ours, ours), append(t.ratio.Baseline, theirs)
	}
	return nil
}

func (t *trial) count(full int) int {
	if t.Quick {
		return 1
	}
	return full
}

func (t *trial) observe(ctx context.Context) (report *kaisov1.StorageReport, err error) {
	if report, err = t.side.Report(); err != nil {
		return nil, err
	}
	if err := errors.Join(t.side.Apply(report.ProposedScheme), t.Prepare(ctx, t.side, t.mix)); err != nil {
		return nil, err
	}
	t.advice = plan.Advice{}
	if t.mix.Writes() { // The planner must see the node at rest, to know what debt the load runs up.
		if report, err = t.Rest(ctx, t.side, (unseenTicks+1)*time.Second); err != nil {
			return nil, err
		}
		t.see(report)
	}
	for tick := 0; tick < t.count(unseenTicks+seenTicks) || t.advice.Predicted.Mixed == 0 && tick < mostTicks; tick++ {
		if _, report, err = t.Tick(ctx, t.side, t.mix); err != nil {
			return nil, err
		}
		if t.Quick { // It profiles no device.
			for _, tier := range report.Tiers {
				device, _ := costmodel.Preset(tier.Name)
				tier.Devices[0].Profile = device.Profile()
			}
		}
		if tick >= unseenTicks || t.Quick {
			t.see(report)
		}
	}
	return report, nil
}

// listCuts makes one for each level that has files, and one with every level on the fast tier.
// The planner's scheme stands for the cut that it makes. The others cache in whatever room data leaves.
func (t *trial) listCuts(report *kaisov1.StorageReport) (chosen *cut) {
	fast, slow, levels := report.Tiers[0], report.Tiers[1], report.Workload.Levels
	filled := func(level int) bool {
		return levels[level].Bytes > 0 || levels[level].WrittenBytesPerSecond > 0 || level == 0 && t.mix.Writes()
	}
	chosen = &cut{name: "the planner's scheme", scheme: t.advice.Scheme}
	t.cuts = []*cut{chosen}
	for first := range len(levels) + 1 {
		if first < len(levels) && !filled(first) {
			continue
		}
		c := &cut{name: fmt.Sprintf("the levels above L%d on %s", first, fast.Name), scheme: proto.CloneOf(report.ProposedScheme)}
		c.scheme.Tiers[0].CacheBytes = fast.CapacityBytes
		differs := false
		for level, placed := range c.scheme.Levels {
			if placed.Tier = slow.Name; level < first {
				placed.Tier = fast.Name
			}
			differs = differs || filled(level) && placed.Tier != chosen.scheme.Levels[level].Tier
		}
		if differs {
			t.cuts = append(t.cuts, c)
		} else {
			chosen.name += ", " + c.name
		}
	}
	return chosen
}

func (t *trial) measure(ctx context.Context, c *cut) (float64, error) {
	if err := t.give(c.scheme); err != nil {
		return 0, err
	}
	if err := t.Prepare(ctx, t.side, t.mix); err != nil {
		return 0, err
	}
	bounds := runner.Options{Duration: readSpan}
	if t.mix.Writes() {
		bounds.Duration = writeSpan
	}
	return t.Measure(ctx, c.name, t.side, t.mix, bounds)
}
