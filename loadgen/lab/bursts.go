package lab

import (
	"context"
	"fmt"
	"time"

	"kaiso.dev/kaiso/loadgen/runner"
)

// SustainedRate is what a side keeps up under a closed load that has run long enough to fill its slack: the
// operations a second in the second half of the span.
func (l *Lab) SustainedRate(ctx context.Context, side *Side, c Comparison, span time.Duration) (float64, error) {
	result, err := l.run(ctx, "sustained", side, c.Mix, l.nextRound(runner.Options{Duration: l.span(span), Threads: c.Callers}), false)
	seconds := int(l.span(span) / time.Second)
	if err != nil || seconds < 2 {
		return result.Rate(), err
	}
	if l.Verbose {
		l.Console.Printf("      by second: %v", result.BySecond)
	}
	var operations uint64
	for _, count := range result.BySecond[seconds/2 : min(seconds, len(result.BySecond))] {
		operations += count
	}
	return float64(operations) / float64(seconds-seconds/2), nil
}

// Bursts holds each side's rounds.
type Bursts struct{ Ours, Baseline []runner.Result }

// CompareBursts offers two idle sides the same open load in turn, and lets each drain after it.
func (l *Lab) CompareBursts(ctx context.Context, ours, baseline *Side, c Comparison, rate float64) (bursts Bursts, err error) {
	for round := range l.rounds(c.Rounds) {
		label := fmt.Sprintf("burst %d of %d", round+1, l.rounds(c.Rounds))
		bounds := l.nextRound(runner.Options{Duration: l.span(c.Span), Rate: rate, Threads: c.Callers})
		theirs, err := l.runAlone(ctx, label, baseline, c.Mix, bounds, false)
		if err != nil {
			return bursts, err
		}
		ourResult, err := l.runAlone(ctx, label, ours, c.Mix, bounds, false)
		if err != nil {
			return bursts, err
		}
		if l.Verbose {
			l.Console.Printf("      by second: %v and %v", theirs.BySecond, ourResult.BySecond)
		}
		bursts.Ours, bursts.Baseline = append(bursts.Ours, ourResult), append(bursts.Baseline, theirs)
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
