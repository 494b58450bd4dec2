// Package beat keeps a process's periodic work in step. A wake-up costs far more than most such
// work, so an idle process should wake once for all of it.
package beat

import "time"

// Beats count from here, so those of different processes do not fall together.
var origin = time.Now()

// Next is the time until the next multiple of a period, which is more than 0 and at most the period.
func Next(period time.Duration) time.Duration { return After(0, period) }

// After lengthens a wait by at most a period, so that it ends on a multiple of that.
func After(wait, period time.Duration) time.Duration {
	return lengthen(time.Since(origin), wait, period)
}

func lengthen(now, wait, period time.Duration) time.Duration {
	return wait + period - (now+wait)%period
}
