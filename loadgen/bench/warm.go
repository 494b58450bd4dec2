package bench

import (
	"context"
	"errors"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/workload"
)

// afterLongWarmUp first makes so many operations for each record. It is for rounds so slow that they
// move next to nothing, and measure the state that they find.
func afterLongWarmUp(operations int, c lab.Comparison) measure {
	return func(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
		for range operations {
			if err := errors.Join(prepare(ctx, l, baseline, c.Mix), prepare(ctx, l, ours, c.Mix)); err != nil {
				return Result{}, err
			}
		}
		return compare(c)(ctx, l, ours, baseline)
	}
}

// prepare makes as many operations as there are records, with the models' delays off.
func prepare(ctx context.Context, l *lab.Lab, side *lab.Side, mix workload.Mix) error {
	const passes = 4
	for range passes {
		if err := l.Prepare(ctx, side, mix); err != nil {
			return err
		}
	}
	return nil
}
