package api

import (
	"sync/atomic"
	"testing"

	"kaiso.dev/kaiso/node-agent/meter"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestTheLoadIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var highest, last atomic.Int64
	var sheds atomic.Int64
	r.server.FollowLoad(func(callsPerSecond float64, shedding bool) {
		if shedding {
			sheds.Add(1)
		}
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
	r.equal(sheds.Load(), int64(0))

	tally.Begin(1)
	tally.Refuse(1, kaisov1.ErrorCode_ERROR_CODE_OVERLOADED)
	tally.MoveTo(r.server.Calls())
	r.eventually("the shedding to be reported", func() bool { return sheds.Load() == 1 })
}
