package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

const scanSpan = 2 * time.Second

var scans = workload.Mix{Name: "scans", Percent: [workload.Kinds]int{workload.Scan: 100}, Keys: workload.Uniform}

// runAndDrain works off the debt with the models' delays off, since no figure counts that time.
func (l *Lab) runAndDrain(ctx context.Context, label string, side *Side, mix workload.Mix, bounds runner.Options, then func() error) (result runner.Result, err error) {
	label = fmt.Sprintf("%s, %s", mix, label)
	err = l.Console.Track(label+": "+side.Name, func(progress func(float64)) (err error) {
		bounds.Progress = progress
		if result, err = runner.Run(ctx, side, side.data, mix, bounds); err == nil && then != nil {
			err = then()
		}
		return errors.Join(err, side.withoutDelays(func() error { return side.settle(ctx) }))
	})
	if err != nil {
		return result, fmt.Errorf("%s on %s: %w", mix, side.Name, err)
	}
	if l.Verbose {
		l.Console.Printf("  by second: %v", result.BySecond)
	}
	return result, l.trace(label, side, result, 0, 0)
}

// SustainedRate is what a side keeps up under a closed load: the operations a second in the second half of the span.
func (l *Lab) SustainedRate(ctx context.Context, side *Side, c Comparison, span time.Duration) (float64, error) {
	result, err := l.runAndDrain(ctx, "sustained", side, c.Mix, l.nextRound(runner.Options{Duration: l.span(span), Threads: c.Callers}), nil)
	seconds := int(l.span(span) / time.Second)
	if err != nil || seconds < 2 {
		return result.Rate(), err
	}
	var operations uint64
	for _, count := range result.BySecond[seconds/2 : min(seconds, len(result.BySecond))] {
		operations += count
	}
	return float64(operations) / float64(seconds-seconds/2), nil
}

// Bursts holds each side's rounds.
type Bursts struct {
	Ours, Baseline []runner.Result
	// The scans a second just after a burst: ours against ours once it has drained, and against the baseline's then.
	Scans, ScansBeside Ratio
	// Overflowed says that ours was using its overflow during all of those.
	Overflowed bool
}

// CompareBursts offers two idle sides the same open load in turn. Each is scanned for a moment after it, and drained.
func (l *Lab) CompareBursts(ctx context.Context, ours, baseline *Side, c Comparison, rate float64) (Bursts, error) {
	bursts := Bursts{Overflowed: true}
	scan := func(side *Side, rate *float64) error {
		result, err := runner.Run(ctx, side, side.data, scans, l.nextRound(runner.Options{Duration: l.span(scanSpan), Threads: side.threads}))
		*rate = result.Rate()
		return err
	}
	for round := range l.rounds(c.Rounds) {
		label := fmt.Sprintf("burst %d of %d", round+1, l.rounds(c.Rounds))
		bounds := l.nextRound(runner.Options{Duration: l.span(c.Span), Rate: rate, Threads: c.Callers})
		var theirScans, inUse, drained float64
		theirs, err := l.runAndDrain(ctx, label, baseline, c.Mix, bounds, func() error { return scan(baseline, &theirScans) })
		if err != nil {
			return bursts, err
		}
		ourResult, err := l.runAndDrain(ctx, label, ours, c.Mix, bounds, func() error {
			errScan := scan(ours, &inUse)
			report, err := ours.Report()
			bursts.Overflowed = bursts.Overflowed && report.GetOverflow().GetReplicas() > 0
			return errors.Join(errScan, err)
		})
		if err == nil {
			err = scan(ours, &drained)
		}
		if err != nil {
			return bursts, err
		}
		bursts.Ours, bursts.Baseline = append(bursts.Ours, ourResult), append(bursts.Baseline, theirs)
		bursts.Scans.add(inUse, drained)
		bursts.ScansBeside.add(inUse, theirScans)
	}
	return bursts, nil
}

// Of compares one figure of each round.
func (b Bursts) Of(figure func(runner.Result) float64) (ratio Ratio) {
	for round := range b.Ours {
		ratio.add(figure(b.Ours[round]), figure(b.Baseline[round]))
	}
	return ratio
}
