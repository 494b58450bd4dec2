package lab

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

const (
	// `kaiso dev` waits longer to restart a process that has run for less than 5 seconds.
	beforeCrash = 6 * time.Second
	// More keys than a side has shards, at even steps.
	servingKeys = 256
	// A short wait, and then a new call, keeps the SDK's backoff out of the figure.
	servingPatience = 25 * time.Millisecond
)

// CompareCrashes kills the one agent of each side just after a run of YCSB A, and compares the
// milliseconds until all of its shards serve again.
func (l *Lab) CompareCrashes(ctx context.Context, ours, baseline *Side, rounds int) (Ratio, error) {
	var ratio Ratio
	for round := range l.rounds(rounds) {
		var millis [2]float64
		for i, side := range []*Side{baseline, ours} {
			label := fmt.Sprintf("crash %d of %d: %s", round+1, l.rounds(rounds), side.Name)
			err := l.Console.Wait(label, func() error {
				took, err := l.crash(ctx, side)
				millis[i] = took.Seconds() * 1000
				return err
			})
			if err != nil {
				return ratio, fmt.Errorf("%s: %w", label, err)
			}
		}
		ratio.add(millis[1], millis[0])
	}
	return ratio, nil
}

func (l *Lab) crash(ctx context.Context, side *Side) (time.Duration, error) {
	agent, err := side.Cluster().Leader(ctx)
	if err == nil {
		_, err = runner.Run(ctx, side, side.data, workload.A, l.nextRound(runner.Options{Duration: l.span(beforeCrash), Threads: side.threads}))
	}
	if err != nil {
		return 0, err
	}
	took, err := timed(func() error {
		if err := syscall.Kill(agent.PID, syscall.SIGKILL); err != nil {
			return err
		}
		for syscall.Kill(agent.PID, 0) == nil && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		return awaitServing(ctx, side)
	})
	return took, errors.Join(err, side.settle(ctx))
}

func awaitServing(ctx context.Context, side *Side) error {
	session, deadline := side.Session(), time.Now().Add(restPatience)
	for step := uint64(0); step < servingKeys; {
		key := workload.SlotKey(step * side.data.Records / servingKeys)
		attempt, cancel := context.WithTimeout(ctx, servingPatience)
		value, _, err := session.Get(attempt, key.Append(nil))
		if err != nil {
			<-attempt.Done()
		}
		cancel()
		switch {
		case err == nil:
			if err := workload.CheckValue(value, key); err != nil {
				return err
			}
			step++
		case ctx.Err() != nil || time.Now().After(deadline):
			return fmt.Errorf("it does not serve again: %w", err)
		}
	}
	return nil
}
