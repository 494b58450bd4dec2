package bench

import (
	"context"
	"time"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/loadgen/replay"
	"kaiso.dev/kaiso/loadgen/workload"
)

func sdk() []row {
	agent := realRig("agent", "")
	agent.Nodes = 1
	against := func(language replay.Language, target float64, warmUp time.Duration) row {
		c := lab.SDKComparison{
			Comparison: lab.Comparison{Mix: workload.B, Rounds: manyRounds, Span: time.Second}, Language: language, WarmUp: warmUp,
		}
		return row{name: string(language), target: target, ours: agent, baseline: agent, program: language.Path,
			measure: func(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
				async, threads, err := l.CompareSDKs(ctx, side, c)
				result, err := resultOf(async, err)
				if err == nil {
					result.Parts = []lab.Figure{async.Figure(), threads.Figure()}
				}
				return result, err
			}}
	}
	return []row{against("cpp", 0.9, 2*time.Second), against("java", 0.7, 10*time.Second)}
}
