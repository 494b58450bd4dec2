package rollout

import (
	"fmt"
	"time"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// Fewer calls a second than this, or fewer seconds of them, tell nothing.
	leastCalls, leastSeconds = 20, 2
	// Harm makes calls this many times slower, and twice that while files are moving.
	harmfulSlowdown = 1.5
	movingFrom      = size.MiB // A second.
	// Throughput between these shares of what it was counts as the same.
	fewerCalls, moreCalls = 0.75, 1.1
	// Engines with fewer callers than this were often idle, so they did not hold the load back.
	idleEngines = 0.75
	// Two mixes are alike if neither's share of reads, or of writes, is past mixRatio times the other's plus mixSlack.
	mixRatio, mixSlack = 1.5, 0.02
)

func (n *node) sample() *kaisov1.LoadSample {
	load := n.Report.GetStorage().GetWorkload()
	sample := &kaisov1.LoadSample{Calls: n.Report.GetCalls(), EngineCallers: load.GetCallers()}
	if keys := load.GetReadsPerSecond() + load.GetWritesPerSecond(); keys > 0 {
		sample.ReadShare = load.ReadsPerSecond / keys
	}
	return sample
}

// tooEarly tells whether the node has calls, but has only just begun to measure them under its scheme.
func (n *node) tooEarly() bool {
	return n.Report.GetCalls() != nil && n.Report.Calls.Seconds < leastSeconds
}

func (n *node) loaded() bool { return n.Report.GetCalls().GetCallsPerSecond() >= leastCalls }

// baseline is nil if the node has too few calls to measure.
func (n *node) baseline() *kaisov1.LoadSample {
	if !n.loaded() {
		return nil
	}
	return n.sample()
}

func moving(sample *kaisov1.LoadSample) bool {
	return sample.Calls.GetMigratedBytesPerSecond() >= float64(movingFrom)
}

// hurts tells whether calls have become slower in a way that no change in the offered load explains. More
// callers raise latency, but do not lower throughput. Fewer lower throughput, but leave fewer calls waiting.
func hurts(before, after *kaisov1.LoadSample) bool {
	if after.Calls == nil || !alike(before.ReadShare, after.ReadShare) || !alike(1-before.ReadShare, 1-after.ReadShare) {
		return false
	}
	limit := harmfulSlowdown
	if moving(after) {
		limit *= 2
	}
	slowdown := after.Calls.MeanLatencyMicros / before.Calls.MeanLatencyMicros
	rate := after.Calls.CallsPerSecond / before.Calls.CallsPerSecond
	if rate <= fewerCalls {
		// By Little's law, rate times slowdown compares the calls that are waiting.
		return slowdown >= limit && rate*slowdown >= fewerCalls
	}
	// The same calls, only slower, may be a longer queue at a node that was already at its limit.
	// They are harm if the engines had time to spare, and now take that much longer themselves.
	return rate <= moreCalls && slowdown >= limit && before.EngineCallers > 0 && before.EngineCallers < idleEngines &&
		after.EngineCallers >= limit*rate*before.EngineCallers
}

func alike(a, b float64) bool { return max(a, b) <= mixRatio*min(a, b)+mixSlack }

func comparison(before, after *kaisov1.LoadSample) string {
	return fmt.Sprintf("%s before it, and %s with it", speed(before.Calls), speed(after.Calls))
}

func speed(calls *kaisov1.CallReport) string {
	if calls == nil {
		return "no calls"
	}
	return fmt.Sprintf("%.0f calls/s at %s", calls.CallsPerSecond, time.Duration(calls.MeanLatencyMicros)*time.Microsecond)
}
