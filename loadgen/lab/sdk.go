package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/replay"
	"kaiso.dev/kaiso/loadgen/runner"
)

// scriptOperationsPerRecord makes a script long enough that no cache gains from its repeats.
const scriptOperationsPerRecord = 4

// SDKComparison says how to set another language's SDK against Go's.
type SDKComparison struct {
	Comparison
	Language replay.Language
	// WarmUp is how long the program plays in each mode before it is measured.
	WarmUp time.Duration
}

// CompareSDKs has both SDKs call one loaded agent in turn. It returns a ratio for each of the program's modes.
// The agent does not settle between turns, so each SDK meets the compactions that the other has caused.
func (l *Lab) CompareSDKs(ctx context.Context, side *Side, c SDKComparison) (async, threads Ratio, err error) {
	// Each SDK has a script of its own, or the second would read the blocks that the first has just cached.
	newScript := func() replay.Script {
		l.round++
		return replay.NewScript(side.data.Stream(c.Mix, l.round, 0), scriptOperationsPerRecord*int(min(l.Records, UsualRecords)))
	}
	baseline, scriptFile := replay.NewPlayer(side, newScript(), serviceCallers, ValueBytes), filepath.Join(l.Slow.Path, "script")
	if err := os.WriteFile(scriptFile, newScript(), 0o600); err != nil {
		return async, threads, err
	}
	program, err := c.Language.Start(ctx, side.Cluster().Endpoints[0], scriptFile, serviceCallers, ValueBytes)
	if err != nil {
		return async, threads, err
	}
	defer func() { err = errors.Join(err, program.Stop()) }()

	// A round is Go's turn between the program's two, so that both ratios are of neighbouring turns.
	round := func(label string, goSpan, span time.Duration) (rates [3]float64, err error) {
		label = fmt.Sprintf("%s, %s", c.Mix, label)
		turns := [3]func() (runner.Result, error){
			func() (runner.Result, error) { return program.Play(replay.Threads, l.span(span)) },
			func() (runner.Result, error) { return baseline.Play(ctx, l.span(goSpan)) },
			func() (runner.Result, error) { return program.Play(replay.Async, l.span(span)) },
		}
		err = l.Console.Wait(fmt.Sprintf("%s: %s", label, c.Language), func() error {
			for i, turn := range turns {
				result, err := turn()
				if err != nil {
					return err
				}
				rates[i] = result.Rate()
			}
			return nil
		})
		if l.Verbose && err == nil {
			l.Console.Printf("  %s: go made %s ops/s; %s %s with asynchronous calls, and %s with threads",
				label, console.Count(rates[1]), c.Language, console.Count(rates[2]), console.Count(rates[0]))
		}
		return rates, err
	}
	if _, err := round("warm-up", warmSpan, c.WarmUp); err != nil {
		return async, threads, err
	}
	async.Name, threads.Name = "asynchronous calls", "blocking threads"
	for number := range l.rounds(c.Rounds) {
		rates, err := round(fmt.Sprintf("round %d of %d", number+1, l.rounds(c.Rounds)), c.Span, c.Span)
		if err != nil {
			return async, threads, err
		}
		threads.add(rates[0], rates[1])
		async.add(rates[2], rates[1])
	}
	return async, threads, nil
}
