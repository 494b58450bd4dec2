package lab

import (
	"context"
	"errors"
	"fmt"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

// CompareCompactions is like CompareRestarts, but compacts the hot range of a side in this process.
func (l *Lab) CompareCompactions(ctx context.Context, side *Side, c Comparison) (Ratio, error) {
	return l.compareAround(ctx, side, c, "compaction", func() error {
		first, end := workload.HotSlots(l.Records)
		return side.backend.(*engine).CompactRange(workload.SlotKey(first).Append(nil), workload.SlotKey(end).Append(nil))
	})
}

// CompareSlowWrites gives two sides the same operations, as many in each round as there are records, and compares
// the bytes that each writes to its last tier for one. The first `skipped` rounds are left out.
func (l *Lab) CompareSlowWrites(ctx context.Context, ours, baseline *Side, c Comparison, skipped int) (Ratio, error) {
	ratio := Ratio{Name: c.Mix.String()}
	written := func(side *Side, label string, bounds runner.Options) (float64, error) {
		before, errBefore := side.Report()
		_, err := l.run(ctx, label, side, c.Mix, bounds, true)
		after, errAfter := side.Report()
		if err := errors.Join(errBefore, err, errAfter); err != nil {
			return 0, err
		}
		last := len(after.Tiers) - 1
		return float64(after.Tiers[last].WrittenBytes-before.Tiers[last].WrittenBytes) / float64(bounds.Operations), nil
	}
	rounds := l.rounds(c.Rounds + skipped)
	for round := range rounds {
		label, bounds := fmt.Sprintf("round %d of %d", round+1, rounds), l.nextRound(runner.Options{Operations: l.Records})
		theirs, err := written(baseline, label, bounds)
		if err != nil {
			return ratio, err
		}
		ourBytes, err := written(ours, label, bounds)
		if err != nil {
			return ratio, err
		}
		if round >= min(skipped, rounds-1) {
			ratio.add(ourBytes, theirs)
		}
	}
	return ratio, nil
}
