package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/loadgen/flood"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/target"
	"kaiso.dev/kaiso/loadgen/workload"
)

const (
	// The light keyspace has so many records, and callers who each pause between calls.
	lightRecords, lightCallers, lightPause = 10_000, 4, 2 * time.Millisecond
	floodCallers                           = 1024
	// floodLead lets a flood use up the calls that its quota has saved.
	floodLead = 1500 * time.Millisecond
)

// peakDepths are the numbers of calls under way with which the peak is sought.
var peakDepths = []int{256, 1024, 4096}

// CompareOverload sets the calls that one agent answers within a deadline, when it is offered
// `factor` times its peak, against that peak. It also returns the least multiple that it managed to offer.
func (l *Lab) CompareOverload(ctx context.Context, side *Side, c Comparison, factor float64, deadline time.Duration) (ratio Ratio, offered float64, err error) {
	ratio, offered = Ratio{Name: c.Mix.String()}, factor
	l.round++
	script := flood.NewScript(side.data.Stream(c.Mix, l.round, 0), int(l.Records), deadline)
	play := func(label string, options flood.Options) (result flood.Result) {
		// A quick round too must outlast the opening of its connections on a busy machine.
		options.Duration = max(l.span(options.Duration), 2*deadline)
		if err == nil {
			err = l.Console.Wait(fmt.Sprintf("%s, %s: %s", c.Mix, label, side.Name), func() (err error) {
				result, err = flood.Run(ctx, side.Cluster().Endpoints[0], script, options)
				return errors.Join(err, side.settle(ctx))
			})
		}
		if l.Verbose {
			l.Console.Printf("%s: %s: offered %.0f calls a second, of which %.0f were good", label, side.Name, result.Offered, result.Good)
		}
		return result
	}
	play("warm-up", flood.Options{Duration: 2 * warmSpan, InFlight: peakDepths[1]})
	depth, best := peakDepths[0], 0.0
	for _, tried := range peakDepths[:l.rounds(len(peakDepths))] {
		if good := play(fmt.Sprintf("%d calls at once", tried), flood.Options{Duration: warmSpan, InFlight: tried}).Good; good > best {
			depth, best = tried, good
		}
	}
	for round := range l.rounds(c.Rounds) {
		label := fmt.Sprintf("round %d of %d", round+1, l.rounds(c.Rounds))
		peak := max(play("peak of "+label, flood.Options{Duration: c.Span, InFlight: depth}).Good, 1)
		overloaded := play("overload of "+label, flood.Options{Duration: c.Span, Rate: factor * peak})
		ratio.add(overloaded.Good, peak)
		offered = min(offered, overloaded.Offered/peak)
	}
	return ratio, offered, err
}

// CompareNeighbours gives the side's keyspace a quota of calls for good, and adds a light keyspace. The
// ratio is of the light one's p99 in microseconds: while the first floods, and alone. It also returns
// the calls a second that the flood got through, less the second's worth that the quota had saved up.
func (l *Lab) CompareNeighbours(ctx context.Context, side *Side, c Comparison, quota int) (ratio Ratio, passed float64, err error) {
	ratio, cluster := Ratio{Name: c.Mix.String()}, side.Cluster()
	if err := errors.Join(cluster.ApplyKeyspace(ctx, "default", fmt.Sprintf("quota: {callsPerSecond: %d}", quota)), cluster.ApplyKeyspace(ctx, "light", "")); err != nil {
		return ratio, 0, err
	}
	client, err := cluster.Connect()
	if err != nil {
		return ratio, 0, err
	}
	defer client.Close()
	light, data := target.Remote{Keyspace: client.Keyspace("light")}, workload.NewDataset(shapeOf(min(lightRecords, l.Records/10)), l.Seed)
	if _, err := runner.Load(ctx, light, data, runner.Options{Threads: serviceCallers}); err != nil {
		return ratio, 0, err
	}
	measure := func(label string, lead time.Duration) (p99 float64, err error) {
		time.Sleep(lead)
		result, err := runner.Run(ctx, light, data, c.Mix, l.nextRound(runner.Options{Threads: lightCallers, Pause: lightPause, Duration: l.span(c.Span)}))
		if p99 = float64(result.P99) / float64(time.Microsecond); l.Verbose {
			l.Console.Printf("%s: light made %.0f calls a second, with a p99 of %.0f µs", label, result.Rate(), p99)
		}
		return p99, err
	}
	for round := range l.rounds(c.Rounds) {
		label := fmt.Sprintf("round %d of %d", round+1, l.rounds(c.Rounds))
		var alone, beside float64
		var flooded runner.Result
		err := l.Console.Wait(fmt.Sprintf("%s, %s: light", c.Mix, label), func() (err error) {
			if err = side.settle(ctx); err == nil {
				alone, err = measure(label+", alone", 0)
			}
			if err != nil {
				return err
			}
			var flooding errgroup.Group
			bounds := l.nextRound(runner.Options{Threads: floodCallers, Duration: l.span(floodLead) + l.span(c.Span)})
			flooding.Go(func() (err error) {
				flooded, err = runner.Run(ctx, side, side.data, c.Mix, bounds)
				return err
			})
			beside, err = measure(label+", beside the flood", l.span(floodLead))
			return errors.Join(err, flooding.Wait())
		})
		if err != nil {
			return ratio, 0, err
		}
		ratio.add(beside, alone)
		passed += max(float64(flooded.Operations)-float64(quota), 0) / flooded.Elapsed.Seconds() / float64(l.rounds(c.Rounds))
	}
	return ratio, passed, nil
}
