package bench

import (
	"context"
	"fmt"
	"time"

	"kaiso.dev/kaiso/loadgen/lab"
)

func bulk() []row {
	agents := realRig("agents", "")
	agents.Nodes = 3
	return []row{
		{name: "load", target: 3, ours: agents, baseline: agents, startsEmpty: true, measure: bulkLoad},
		{name: "beside", target: 3, atMost: true, ours: agents, baseline: agents, startsEmpty: true, measure: besideBulkWork},
	}
}

func bulkLoad(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	result, err := resultOf(l.CompareImports(ctx, side, fewRounds))
	result.Unit = "KiB/s"
	result.Note = "its two sides are KiB a second, with the sorting and the compactions that follow"
	return result, err
}

func besideBulkWork(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	ratio, loadedPerSecond, err := l.CompareBesideBulkWork(ctx, side, fewRounds, 8*time.Second)
	result, err := resultOf(ratio, err)
	result.Unit = "µs"
	result.Note = fmt.Sprintf("its two sides are p99s in µs; meanwhile the load stored %.1f MiB a second", loadedPerSecond/(1<<20))
	if loadedPerSecond == 0 {
		result.Doubts = append(result.Doubts, "the load must make progress")
	}
	return result, err
}
