package bench

import (
	"context"
	"fmt"
	"time"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/workload"
)

const (
	overloadFactor = 3
	// offerSlack is for the calls that fall due in the last moment of a round.
	offerSlack      = 0.98
	goodputDeadline = 250 * time.Millisecond
	floodQuota      = 10_000
	quotaSlack      = 0.05
)

func overload() []row {
	agent, secured := realRig("agent", ""), realRig("agent-tls", "")
	agent.Nodes, secured.Nodes, secured.Secure = 1, 1, true
	// tls comes while both sides have had the same load, and neighbour last, since it leaves a quota.
	return []row{
		{name: "tls", target: 0.85, ours: secured, baseline: agent,
			measure: compare(lab.Comparison{Mix: workload.B, Rounds: manyRounds, Span: 1500 * time.Millisecond})},
		{name: "goodput", target: 0.8, ours: agent, baseline: agent, measure: goodput},
		{name: "neighbour", target: 3, atMost: true, ours: agent, baseline: agent, measure: neighbour},
	}
}

func goodput(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	ratio, offered, err := l.CompareOverload(ctx, side, lab.Comparison{Mix: workload.B, Rounds: fewRounds, Span: 4 * time.Second}, overloadFactor, goodputDeadline)
	result, err := resultOf(ratio, err)
	result.Note = fmt.Sprintf("each round offered at least %.2f times its peak, with a deadline of %s", offered, goodputDeadline)
	if offered < offerSlack*overloadFactor {
		result.Doubts = append(result.Doubts, fmt.Sprintf("each round must offer %d times its peak", overloadFactor))
	}
	return result, err
}

func neighbour(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	ratio, passed, err := l.CompareNeighbours(ctx, side, lab.Comparison{Mix: workload.B, Rounds: fewRounds, Span: 4 * time.Second}, floodQuota)
	result, err := resultOf(ratio, err)
	result.Unit = "µs"
	result.Note = fmt.Sprintf("its two sides are p99s in µs; the flood got %s calls a second through a quota of %s, beyond the second's worth that was saved up",
		console.Count(passed), console.Count(uint64(floodQuota)))
	// A quick round ends before the flood has used what was saved up.
	if passed > (1+quotaSlack)*floodQuota || passed < (1-quotaSlack)*floodQuota && !l.Quick {
		result.Doubts = append(result.Doubts, fmt.Sprintf("the flood must get its quota, to within %.0f%%", 100*quotaSlack))
	}
	return result, err
}
