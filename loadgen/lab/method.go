package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

// Comparison says how to measure one mix on two sides.
type Comparison struct {
	Mix    workload.Mix
	Rounds int
	// Span is how long each side runs in a round. If the mix writes, that is the baseline's
	// time, and ours makes as many operations, so that both owe the same compactions.
	Span time.Duration
	// Callers, unless 0, replaces each side's usual number in the rounds.
	Callers int
	// WholeLeadIn makes the unmeasured round on device models a whole one, not a moment.
	WholeLeadIn bool
}

// Compare warms two loaded sides, and then runs them in turn.
func (l *Lab) Compare(ctx context.Context, ours, baseline *Side, c Comparison) (Ratio, error) {
	if err := l.Warm(ctx, ours, baseline, c); err != nil {
		return Ratio{}, err
	}
	return l.alternate(ctx, ours, baseline, c.Mix, c.Rounds, runner.Options{Duration: l.span(c.Span), Threads: c.Callers})
}

// CompareLoads fills two empty sides by synced inserts: a tenth to warm up, then three rounds.
func (l *Lab) CompareLoads(ctx context.Context, ours, baseline *Side) (Ratio, error) {
	const rounds = 3
	records := l.Records
	if l.Quick {
		records /= 10 // Loaded can store the rest.
	}
	each := records * 3 / 10
	if _, _, err := l.pair(ctx, "warm-up", ours, baseline, workload.Inserts, runner.Options{Operations: records - rounds*each}); err != nil {
		return Ratio{}, err
	}
	return l.alternate(ctx, ours, baseline, workload.Inserts, rounds, runner.Options{Operations: each})
}

// CompareRestarts measures a mix that only reads: for c.Span from the moment that the side
// is open again after a restart, against the time just before it.
func (l *Lab) CompareRestarts(ctx context.Context, side *Side, c Comparison) (Ratio, error) {
	return l.compareAround(ctx, side, c, "restart", func() error { return l.restart(ctx, side) })
}

func (l *Lab) compareAround(ctx context.Context, side *Side, c Comparison, name string, event func() error) (Ratio, error) {
	ratio := Ratio{Name: c.Mix.String()}
	if err := l.warmReads(ctx, side, c.Mix); err != nil {
		return ratio, err
	}
	for round := range l.rounds(c.Rounds) {
		label := fmt.Sprintf("%s %d of %d", name, round+1, l.rounds(c.Rounds))
		before, err := l.run(ctx, "before "+label, side, c.Mix, l.nextRound(runner.Options{Duration: l.span(warmSpan)}), false)
		if err != nil {
			return ratio, err
		}
		if err := event(); err != nil {
			return ratio, err
		}
		after, err := l.run(ctx, "after "+label, side, c.Mix, l.nextRound(runner.Options{Duration: l.span(c.Span)}), false)
		if err != nil {
			return ratio, err
		}
		ratio.add(after.Rate(), before.Rate())
	}
	return ratio, nil
}

func (l *Lab) restart(ctx context.Context, side *Side) error {
	side.close()
	return l.reopen(ctx, side)
}

func (l *Lab) reopen(ctx context.Context, side *Side) error {
	reopened, err := l.openEngine(ctx, side)
	if err != nil {
		l.sides = slices.DeleteFunc(l.sides, func(open *Side) bool { return open == side })
		return fmt.Errorf("restart %s: %w", side.Name, err)
	}
	side.backend = reopened
	return nil
}

func (l *Lab) alternate(ctx context.Context, ours, baseline *Side, mix workload.Mix, rounds int, bounds runner.Options) (Ratio, error) {
	ratio := Ratio{Name: mix.String()}
	for round := range l.rounds(rounds) {
		ourResult, theirs, err := l.pair(ctx, fmt.Sprintf("round %d of %d", round+1, l.rounds(rounds)), ours, baseline, mix, bounds)
		if err != nil {
			return ratio, err
		}
		ratio.add(ourResult.Rate(), theirs.Rate())
		ratio.BaselineTime += theirs.Elapsed
	}
	return ratio, nil
}

// pair runs the baseline and then ours, with the same operations.
func (l *Lab) pair(ctx context.Context, label string, ours, baseline *Side, mix workload.Mix, bounds runner.Options) (ourResult, theirs runner.Result, err error) {
	bounds = l.nextRound(bounds)
	// A server's debt is timed more coarsely than an engine's, so it counts only between like sides.
	withDebt := mix.Writes() && ours.served() == baseline.served()
	if theirs, err = l.runAlone(ctx, label, baseline, mix, bounds, withDebt); err != nil {
		return ourResult, theirs, err
	}
	if withDebt {
		bounds.Duration, bounds.Operations = 0, max(theirs.Operations, 1)
	}
	ourResult, err = l.runAlone(ctx, label, ours, mix, bounds, withDebt)
	return ourResult, theirs, err
}

// runAlone raises a doubt if another side works meanwhile, which would slow this one.
func (l *Lab) runAlone(ctx context.Context, label string, side *Side, mix workload.Mix, bounds runner.Options, withDebt bool) (runner.Result, error) {
	before, errBefore := l.writtenBeside(side)
	result, err := l.run(ctx, label, side, mix, bounds, withDebt)
	after, errAfter := l.writtenBeside(side)
	if written := after - before; written > side.data.Bytes()/50 {
		l.doubts = append(l.doubts, fmt.Sprintf("idle sides wrote %s during %s of %s on %s", size.Bytes(written), label, mix, side.Name))
	}
	return result, errors.Join(err, errBefore, errAfter)
}

func (l *Lab) writtenBeside(side *Side) (bytes uint64, err error) {
	for _, other := range l.sides {
		if other == side {
			continue
		}
		report, err := other.Report()
		if err != nil {
			return 0, err
		}
		for _, tier := range report.Tiers {
			bytes += tier.WrittenBytes
		}
	}
	return bytes, nil
}

// run measures a side once, and leaves it idle.
func (l *Lab) run(ctx context.Context, label string, side *Side, mix workload.Mix, bounds runner.Options, withDebt bool) (result runner.Result, err error) {
	label = fmt.Sprintf("%s, %s", mix, label)
	var debt, settling time.Duration
	err = l.Console.Track(label+": "+side.Name, func(progress func(float64)) (err error) {
		bounds.Threads, bounds.Progress = cmp.Or(bounds.Threads, side.threads), progress
		if result, err = runner.Run(ctx, side, side.data, mix, bounds); err != nil {
			return err
		}
		if withDebt {
			if debt, err = side.drain(ctx); err != nil {
				return err
			}
		}
		settling, err = timed(func() error { return side.settle(ctx) })
		return err
	})
	if err != nil {
		return result, fmt.Errorf("%s on %s: %w", mix, side.Name, err)
	}
	result.Elapsed += debt
	return result, l.trace(label, side, result, debt, settling)
}

func timed(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

func (l *Lab) nextRound(bounds runner.Options) runner.Options {
	l.round++
	bounds.Round = l.round
	return bounds
}

func (l *Lab) span(full time.Duration) time.Duration {
	if l.Quick {
		return 50 * time.Millisecond
	}
	return full
}

func (l *Lab) rounds(full int) int {
	if l.Quick {
		return min(full, 2)
	}
	return full
}
