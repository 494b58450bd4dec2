package costmodel

import (
	"math"
	"testing"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestACacheFollowsTheHeatOfBlocksWhereANodeReportsIt(t *testing.T) {
	const data = 1 << 30
	slowShare := func(blockShares []float32) float64 {
		report := &kaisov1.WorkloadReport{ReadsPerSecond: 1000, Callers: 8}
		for range Levels - 1 {
			report.Levels = append(report.Levels, &kaisov1.LevelWorkload{})
		}
		report.Levels = append(report.Levels, &kaisov1.LevelWorkload{Bytes: data, ReadsPerSecond: 1000, BlockShares: blockShares})
		m := New(Machine{Cores: 2, BackgroundThreads: 2, Tiers: []Tier{
			{Device: presets["nvme"], Devices: 1, CapacityBytes: data / 4}, {Device: presets["hdd"], Devices: 1, CapacityBytes: 4 * data},
		}}, History{}.With(report, time.Second).Load)
		layout := &Layout{Levels: [Levels]int{Levels - 1: 1}, CacheBytes: [MaxTiers]float64{data / 5.0}, HitTarget: 1}
		return m.traffic(m.Place(layout), false).fetched[1] / 1000
	}
	files, blocks := slowShare(nil), slowShare([]float32{0.4, 0.55, 0.65, 0.73, 0.8, 0.86, 0.91, 0.95, 0.98})
	if math.Abs(files-0.8) > 0.01 || math.Abs(blocks-0.45) > 0.01 {
		t.Errorf("the slow tier gets %.2f of the reads with files and %.2f with blocks, want 0.80 and 0.45", files, blocks)
	}
}

func TestBlocksOfTheColdFilesThatSpillTakeTheirFullRoom(t *testing.T) {
	keyspace := readsOf([Slices]float64{0.45, 0.45, 0.05, 0.05})
	keyspace.Levels[6].BlockHeat = EvenHeat()
	m := twoTiers(2*gigabyte, 1, keyspace)
	const cacheBytes = gigabyte / 10
	slow := m.traffic(m.Place(&Layout{CacheBytes: [MaxTiers]float64{cacheBytes}, HitTarget: 1}), false).fetched[1]
	requireNear(t, "the slow tier's reads", slow, 100*(1-cacheBytes/(8*gigabyte)), 0.001)
}
