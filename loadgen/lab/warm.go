package lab

import (
	"context"
	"fmt"
	"time"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

const (
	warmSpan = 2 * time.Second
	// Under reads, a side is steady after calmPasses in a row that move at most calmMoves files, or blocks of their size.
	calmPasses, calmMoves = 2, 2
	// The least outlast the node's memory of earlier writes, whose end can change the scheme.
	leastPasses, mostPasses = 4, 15
	// A controller changes a scheme only once the gain has lasted 10 seconds under load.
	plannedPasses = 8
)

// Warm brings two loaded sides to their steady state under a mix, unless they are there.
func (l *Lab) Warm(ctx context.Context, ours, baseline *Side, c Comparison) error {
	if ours.warmFor == c.Mix && baseline.warmFor == c.Mix {
		return nil
	}
	// What other sides do during a warm-up spoils nothing.
	defer func(doubts []string) { l.doubts = doubts }(l.doubts)
	var err error
	if c.Mix.Writes() {
		err = l.warmWrites(ctx, ours, baseline, c)
	} else if err = l.warmReads(ctx, baseline, c.Mix); err == nil {
		err = l.warmReads(ctx, ours, c.Mix)
	}
	if err == nil && ours.config.Tiers[0].Model != nil {
		// The local rule must also have seen the load at the models' own pace.
		bounds := runner.Options{Duration: l.span(warmSpan)}
		if c.WholeLeadIn {
			bounds = runner.Options{Duration: l.span(c.Span), Threads: c.Callers}
		}
		_, _, err = l.pair(ctx, "lead-in", ours, baseline, c.Mix, bounds)
	}
	ours.warmFor, baseline.warmFor = c.Mix, c.Mix
	return err
}

// warmWrites makes a fixed number of passes, since files never come to rest under writes.
func (l *Lab) warmWrites(ctx context.Context, ours, baseline *Side, c Comparison) error {
	// More instances need more writes before each has flushed and compacted.
	bounds := runner.Options{Duration: l.span(min(c.Span, warmSpan*time.Duration(max(ours.Instances, 1))))}
	passes := calmPasses
	if ours.served() && len(ours.Tiers) > 1 {
		passes = plannedPasses
	}
	return ours.withoutDelays(func() error {
		return baseline.withoutDelays(func() error {
			for pass := range l.rounds(passes) {
				if _, _, err := l.pair(ctx, warmLabel(pass), ours, baseline, c.Mix, bounds); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (l *Lab) warmReads(ctx context.Context, side *Side, mix workload.Mix) error {
	if side.warmFor == mix {
		return nil
	}
	side.warmFor = mix
	passes := l.rounds(mostPasses)
	if side.Baseline != "" || side.Cached {
		passes = 1 // It has only its block cache to fill.
	}
	return side.withoutDelays(func() error {
		var moved uint64
		for pass, calm := 0, 0; pass < passes && (pass < leastPasses || calm < calmPasses); pass++ {
			if _, err := l.run(ctx, warmLabel(pass), side, mix, l.nextRound(runner.Options{Duration: l.span(warmSpan)}), false); err != nil {
				return err
			}
			report, err := side.Report()
			if err != nil {
				return err
			}
			before := moved
			moved = report.Migrations + report.CacheFills
			for _, tier := range report.Tiers {
				moved += tier.BlockWrittenBytes / side.config.TableFileBytes
			}
			if calm++; moved-before > calmMoves {
				calm = 0
			}
		}
		return nil
	})
}

func warmLabel(pass int) string { return fmt.Sprintf("warm-up %d", pass+1) }
