package bench

import (
	"context"
	"fmt"
	"time"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/workload"
)

func telemetry() []row {
	agent, observed := realRig("agent", ""), realRig("agent-observed", "")
	agent.Nodes, observed.Nodes, observed.Observed = 1, 1, true
	return []row{{name: "overhead", target: 0.95, ours: observed, baseline: agent, measure: overhead}}
}

func overhead(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
	// A round spans several exports, since what it leaves for the next one is sent after its clock has stopped.
	result, err := resultOf(l.Compare(ctx, ours, baseline, lab.Comparison{Mix: workload.B, Rounds: manyRounds, Span: 3 * time.Second}))
	spans, metrics, client := ours.Exported()
	result.Note = fmt.Sprintf("with loading and warm-up, the servers exported %s of spans and %s of metrics, and the client %s",
		size.Bytes(spans), size.Bytes(metrics), size.Bytes(client))
	// A quick run may end before the first export.
	if min(spans, metrics, client) == 0 && !l.Quick {
		result.Doubts = append(result.Doubts, "the servers and the client must all export")
	}
	return result, err
}
