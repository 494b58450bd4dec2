// Package transfer moves many keys: it imports, exports and checksums ranges, in a fixed amount of memory.
package transfer

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"kaiso.dev/kaiso/internal/size"
)

// saveEvery is about the most work that a crash costs.
const saveEvery = time.Second

// throttle bounds the bytes of keys and values a second. The zero value lets all through.
type throttle struct{ limiter *rate.Limiter }

func newThrottle(perSecond size.Bytes) throttle {
	if perSecond == 0 {
		return throttle{}
	}
	return throttle{rate.NewLimiter(rate.Limit(perSecond), int(max(perSecond/10, 1)))}
}

func (t throttle) wait(ctx context.Context, bytes int) error {
	for t.limiter != nil && bytes > 0 {
		step := min(bytes, t.limiter.Burst())
		if err := t.limiter.WaitN(ctx, step); err != nil {
			return err
		}
		bytes -= step
	}
	return nil
}

// Pace returns a function that waits until so many more bytes are within a rate, of which 0 is no limit.
// It is safe for concurrent use.
func Pace(perSecond size.Bytes) func(ctx context.Context, bytes int) error {
	return newThrottle(perSecond).wait
}
