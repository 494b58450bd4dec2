package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Apply puts a scheme in force on a side that runs Kaiso in this process. The version 0 returns it to its local rule.
func (s *Side) Apply(scheme *kaisov1.Scheme) error {
	e, inProcess := s.backend.(*engine)
	if !inProcess {
		return fmt.Errorf("%s takes its schemes from its own controller", s.Name)
	}
	return e.Node.ApplyScheme(scheme)
}

// Prepare brings a side's files to where its scheme and a mix put them, with the models' delays off.
func (l *Lab) Prepare(ctx context.Context, side *Side, mix workload.Mix) error {
	return side.withoutDelays(func() error {
		if err := side.settle(ctx); err != nil {
			return err
		}
		_, err := l.run(ctx, warmLabel(0), side, mix, l.nextRound(runner.Options{Operations: l.Records / 4}), false)
		return err
	})
}

// Measure runs a side once and returns its operations a second, with the time to work off its debt.
func (l *Lab) Measure(ctx context.Context, label string, side *Side, mix workload.Mix, bounds runner.Options) (float64, error) {
	bounds.Duration = l.span(bounds.Duration)
	result, err := l.run(ctx, label, side, mix, l.nextRound(bounds), mix.Writes())
	return result.Rate(), err
}

// Tick runs a side for a second and gives it no rest. It returns the operations a second, and the side's report.
func (l *Lab) Tick(ctx context.Context, side *Side, mix workload.Mix) (float64, *kaisov1.StorageReport, error) {
	result, err := runner.Run(ctx, side, side.data, mix, l.nextRound(runner.Options{Duration: l.span(time.Second), Threads: side.threads}))
	report, errReport := side.Report()
	return result.Rate(), report, errors.Join(err, errReport)
}

// Rest leaves a side idle for a while, and returns its report.
func (l *Lab) Rest(ctx context.Context, side *Side, span time.Duration) (*kaisov1.StorageReport, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(l.span(span)):
		return side.Report()
	}
}
