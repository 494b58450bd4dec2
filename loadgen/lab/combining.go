package lab

import (
	"context"
	"fmt"

	"kaiso.dev/kaiso/loadgen/runner"
)

// CompareCombining runs reads on a vlog side in this process, without read combining and then with it.
func (l *Lab) CompareCombining(ctx context.Context, side *Side, c Comparison) (Ratio, error) {
	ratio := Ratio{Name: c.Mix.String()}
	if err := l.warmReads(ctx, side, c.Mix); err != nil {
		return ratio, err
	}
	for round := range l.rounds(c.Rounds) {
		var rates [2]float64
		for i, combining := range []bool{false, true} {
			if err := side.backend.(*engine).Node.SetReadCombining(combining); err != nil {
				return ratio, err
			}
			label := fmt.Sprintf("round %d of %d, combining %t", round+1, l.rounds(c.Rounds), combining)
			result, err := l.run(ctx, label, side, c.Mix, l.nextRound(runner.Options{Duration: l.span(c.Span), Threads: c.Callers}), false)
			if err != nil {
				return ratio, err
			}
			rates[i] = result.Rate()
		}
		ratio.add(rates[1], rates[0])
	}
	return ratio, nil
}
