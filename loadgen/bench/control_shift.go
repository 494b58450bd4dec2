package bench

import (
	"context"
	"fmt"
	"slices"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/placement-controller/plan"
)

const (
	// A node is steady once it has moved at most steadyMoves files in steadyTicks seconds.
	steadyTicks, steadyMoves = 8, 8
	mostTicks                = 120
	nearSteady               = 0.9
	// A new level far below the old one would be reached at once, and is no recovery.
	leastRecovery = 0.7
	// Files also rest while the old range's heat fades. That is no steady state: the slow tier still serves more than this.
	mostSlowReads = 0.25
)

// shift moves the hot range to and fro, while the planner steers the node from each second's report.
func shift(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (result Result, err error) {
	s := &steering{side: side}
	mixes := []workload.Mix{hotspot.Mix, workload.C.With(workload.OtherHotspot)}
	rates, err := s.runUntilSteady(ctx, l, mixes[0])
	if err != nil {
		return result, err
	}
	var seconds, before, after []float64
	for round := range fewRounds {
		before = append(before, steadyLevel(rates))
		if rates, err = s.runUntilSteady(ctx, l, mixes[(round+1)%len(mixes)]); err != nil {
			return result, err
		}
		after, seconds = append(after, steadyLevel(rates)), append(seconds, float64(ticksToRecover(rates)))
		if len(rates) == mostTicks {
			result.Doubts = append(result.Doubts, fmt.Sprintf("the node was not steady after %d seconds", mostTicks))
		}
		if l.Verbose {
			l.Console.Printf("  shift %d of %d: %.0f ops/s", round+1, fewRounds, rates)
		}
	}
	result.Figure = lab.Figure{
		Value: lab.Median(seconds), Min: slices.Min(seconds), Max: slices.Max(seconds),
		Ours: lab.Median(after), Baseline: lab.Median(before), Unit: "ops/s",
	}
	if result.Ours < leastRecovery*result.Baseline {
		result.Doubts = append(result.Doubts, fmt.Sprintf("the new level must be %.0f%% of the old or more", 100*leastRecovery))
	}
	result.Note = fmt.Sprintf("the figure is seconds, and the speeds are the levels after and before; the planner's last scheme, version %d, is by %s",
		s.scheme.Version, s.scheme.Reason)
	return result, nil
}

// runUntilSteady returns each second's throughput.
func (s *steering) runUntilSteady(ctx context.Context, l *lab.Lab, mix workload.Mix) (rates []float64, err error) {
	var moves []uint64
	var fastReads, slowReads uint64
	var cachedTicks int
	for len(rates) < mostTicks {
		rate, report, err := l.Tick(ctx, s.side, mix)
		if err == nil {
			err = s.steer(report)
		}
		if err != nil {
			return nil, err
		}
		fast, slow := report.Tiers[0].Reads-fastReads, report.Tiers[1].Reads-slowReads
		fastReads, slowReads = fastReads+fast, slowReads+slow
		rates, moves = append(rates, rate), append(moves, report.Migrations+report.CacheFills)
		calm := len(moves) > steadyTicks && moves[len(moves)-1]-moves[len(moves)-1-steadyTicks] <= steadyMoves
		if cachedTicks++; float64(slow) > mostSlowReads*float64(fast+slow) {
			cachedTicks = 0
		}
		if l.Quick || calm && cachedTicks >= steadyTicks && !s.advice.Waits() && s.advice.Due == plan.NotDue {
			break
		}
	}
	return rates, nil
}

func steadyLevel(rates []float64) float64 { return lab.Median(rates[max(len(rates)-steadyTicks, 0):]) }

// ticksToRecover counts to the end of the first second that is near the steady level, as is the median of it and the next two.
func ticksToRecover(rates []float64) int {
	least := nearSteady * steadyLevel(rates)
	for tick, rate := range rates {
		if rate >= least && lab.Median(rates[tick:min(tick+3, len(rates))]) >= least {
			return tick + 1
		}
	}
	return len(rates)
}
