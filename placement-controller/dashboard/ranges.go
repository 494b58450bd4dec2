package dashboard

import (
	"cmp"
	"slices"

	"kaiso.dev/kaiso/placement-controller/overview"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const maxRangeHeats = 8

// RangeHeat is where a keyspace's reads of one node's tables fall.
type RangeHeat struct {
	Keyspace       string  `json:"keyspace"`
	ReadsPerSecond float64 `json:"readsPerSecond"`
	// Shares are those of parts of equal size, in key order.
	Shares []float64 `json:"shares"`
}

// rangeHeats has the most read of the keyspaces that the caller may see.
func rangeHeats(keyspaces []overview.Keyspace, loads []*kaisov1.KeyspaceWorkload, maySee func(id uint64) bool) (heats []RangeHeat) {
	for _, load := range loads {
		at := slices.IndexFunc(keyspaces, func(k overview.Keyspace) bool { return k.ID == load.KeyspaceId })
		if at < 0 || len(load.RangeHeat) == 0 || !maySee(load.KeyspaceId) {
			continue
		}
		heat := RangeHeat{Keyspace: keyspaces[at].Name}
		for _, level := range load.Levels {
			heat.ReadsPerSecond += level.ReadsPerSecond
		}
		for _, thousandths := range load.RangeHeat {
			heat.Shares = append(heat.Shares, float64(thousandths)/1000)
		}
		heats = append(heats, heat)
	}
	slices.SortStableFunc(heats, func(a, b RangeHeat) int { return cmp.Compare(b.ReadsPerSecond, a.ReadsPerSecond) })
	return heats[:min(len(heats), maxRangeHeats)]
}
