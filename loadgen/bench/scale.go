package bench

import (
	"context"
	"fmt"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/node-agent/store"
)

// leastBudget is the smallest that an agent takes.
const leastBudget = 512 * size.MiB

const mib = float64(size.MiB)

func scale() []row {
	tenfold := func(setup *lab.Setup) *lab.Setup {
		large := *setup
		large.Name, large.Times = setup.Name+"-tenfold", 10
		return &large
	}
	kaiso, stock, agent := realRig("kaiso", ""), realRig("stock", store.Stock), realRig("agent", "")
	agent.Nodes, agent.MemoryBudget = 1, leastBudget
	largeKaiso, largeAgent := tenfold(kaiso), tenfold(agent)
	return []row{
		{name: "speed-up", target: 0.8, ours: largeKaiso, baseline: tenfold(stock), measure: againstHotspotOf(kaiso, stock)},
		{name: "terabyte", target: 12, atMost: true, ours: largeKaiso, baseline: kaiso, measure: memoryPerTerabyte},
		{name: "memory", target: 1.2, atMost: true, ours: largeAgent, baseline: largeAgent, startsEmpty: true, measure: peakMemory},
		{name: "restart", target: 3, atMost: true, ours: largeAgent, baseline: agent, measure: restartTime},
	}
}

// againstHotspotOf divides the row's own ratio under hotspot by that of two other setups.
func againstHotspotOf(kaiso, stock *lab.Setup) measure {
	return func(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
		large, err := l.Compare(ctx, ours, baseline, hotspot)
		if err != nil {
			return Result{}, err
		}
		usual, err := row{ours: kaiso, baseline: stock, measure: compare(hotspot)}.run(ctx, l)
		if err != nil {
			return Result{}, err
		}
		parts := []lab.Figure{large.Figure(), usual.Figure}
		parts[0].Name, parts[1].Name = "tenfold", "usual"
		return Result{Doubts: usual.Doubts, Figure: lab.Figure{
			Value: parts[0].Value / usual.Value, Min: parts[0].Min / usual.Value, Max: parts[0].Max / usual.Value,
			Ours: parts[0].Value, Baseline: usual.Value, Unit: "ratio", Parts: parts,
		}, Note: "its two sides are the ratios of its parts"}, nil
	}
}

// memoryPerTerabyte compares two sizes, which leaves out the caches and all else that does not grow with the data.
func memoryPerTerabyte(ctx context.Context, l *lab.Lab, large, usual *lab.Side) (Result, error) {
	more, err := l.HeldMemory(ctx, large, hotspot.Mix)
	if err != nil {
		return Result{}, err
	}
	less, err := l.HeldMemory(ctx, usual, hotspot.Mix)
	const gigabytesInTerabyte = 1000
	slope := (float64(more) - float64(less)) / float64(large.DataBytes()-usual.DataBytes()) * gigabytesInTerabyte
	result := Result{
		Figure: lab.Figure{Value: slope, Min: slope, Max: slope, Ours: float64(more) / mib, Baseline: float64(less) / mib, Unit: "MiB"},
		Note:   "its figure is GB of memory for each TB stored, and its two sides are MiB",
	}
	if slope <= 0 {
		result.Doubts = []string{"the larger node must hold more memory"}
	}
	return result, err
}

func peakMemory(ctx context.Context, l *lab.Lab, side, _ *lab.Side) (Result, error) {
	peaks, err := l.WatchAgent(ctx, side)
	result := Result{Figure: lab.Ratio{Ours: []float64{float64(peaks.Memory) / mib}, Baseline: []float64{float64(side.MemoryBudget) / mib}}.Figure()}
	result.Unit = "MiB"
	result.Note = fmt.Sprintf("its two sides are MiB; the files of the fast tier reached %s of its %s", peaks.FastTier, peaks.FastCapacity)
	if peaks.FastTier > peaks.FastCapacity {
		result.Doubts = []string{"the fast tier must keep to its capacity"}
	}
	return result, err
}

func restartTime(ctx context.Context, l *lab.Lab, ours, baseline *lab.Side) (Result, error) {
	result, err := resultOf(l.CompareCrashes(ctx, ours, baseline, fewRounds))
	result.Unit, result.Note = "ms", "its two sides are milliseconds"
	return result, err
}
