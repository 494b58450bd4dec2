package api

import (
	"sync/atomic"
	"testing"

	"kaiso.dev/kaiso/node-agent/meter"
)

func TestTheRateOfCallsIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var highest, last atomic.Int64
	r.server.FollowRate(func(callsPerSecond float64) {
		last.Store(int64(callsPerSecond))
		highest.Store(max(highest.Load(), last.Load()))
	})
	const calls = 1000
	var tally meter.Tally
	tally.Begin(calls)
	tally.End(calls)
	tally.MoveTo(r.server.Calls())
	r.eventually("the rate to rise and fall", func() bool { return highest.Load() > 0 && last.Load() == 0 })
	r.equal(highest.Load(), int64(calls/busyWindow.Seconds()))
}
