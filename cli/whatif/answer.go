package whatif

import (
	"fmt"
	"math"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/search"
)

const (
	mostNodes = 10_000
	// The smallest fast tier is found to one of this many steps of the given one.
	fastSteps = 256
)

// answer is the output of `kaiso plan`, in the form of its JSON.
type answer struct {
	Nodes        int        `json:"nodes"`
	Scheme       string     `json:"scheme"`
	LogTier      string     `json:"logTier"`
	LevelTiers   []string   `json:"levelTiers"`
	Tiers        []tierView `json:"tiers"`
	MemoryBytes  uint64     `json:"memoryBytes"` // Of each node.
	Predicted    speed      `json:"predicted"`
	Target       float64    `json:"targetOpsPerSecond,omitempty"`
	Cost         float64    `json:"cost"`
	SmallestFast *smallest  `json:"smallestFastTier,omitempty"`
}

// tierView is a tier of each node.
type tierView struct {
	Name          string  `json:"name"`
	CapacityBytes uint64  `json:"capacityBytes"`
	TableBytes    uint64  `json:"tableBytes"`
	CacheBytes    uint64  `json:"cacheBytes"`
	Cost          float64 `json:"cost"`
}

type speed struct {
	OpsPerSecond    float64 `json:"opsPerSecond"`
	ReadsPerSecond  float64 `json:"readsAlonePerSecond"`
	WritesPerSecond float64 `json:"writesAlonePerSecond"`
	Bound           string  `json:"bound"`
}

// smallest is the least of the fastest tier with which the same nodes still meet the target.
type smallest struct {
	CapacityBytes uint64  `json:"capacityBytes"`
	Scheme        string  `json:"scheme"`
	OpsPerSecond  float64 `json:"opsPerSecond"`
	Cost          float64 `json:"cost"`
}

// answer finds the fewest nodes that hold the data and meet the target.
func (q *question) answer() (*answer, error) {
	fastBytes := q.Tiers[0].bytes()
	switch most := q.plan(mostNodes, fastBytes); {
	case !most.fits:
		return nil, fmt.Errorf("even %d nodes would not hold the data: give the tiers more capacity", mostNodes)
	case !q.metBy(most):
		return nil, fmt.Errorf("even %d nodes would make only %.0f operations a second, bound by %s: lower target.opsPerSecond, or choose faster nodes",
			mostNodes, most.throughput.Mixed, most.throughput.Bound)
	}
	n := q.plan(first(q.Data.Replicas, mostNodes, func(count int) bool { return q.metBy(q.plan(count, fastBytes)) }), fastBytes)
	a := &answer{
		Nodes: n.count, Scheme: search.Describe(n.Model, &n.layout), LogTier: n.Tiers[n.layout.Log].Name, MemoryBytes: uint64(n.memoryBytes),
		Predicted: speed{math.Round(n.throughput.Mixed), math.Round(n.throughput.Reads), math.Round(n.throughput.Writes), n.throughput.Bound},
		Target:    q.Target.OpsPerSecond, Cost: q.cost(n),
	}
	for _, t := range n.layout.Levels {
		a.LevelTiers = append(a.LevelTiers, n.Tiers[t].Name)
	}
	placed := n.Place(&n.layout)
	for t, tier := range n.Tiers {
		a.Tiers = append(a.Tiers, tierView{tier.Name, uint64(tier.CapacityBytes), uint64(placed.TableBytes[t]), uint64(placed.CacheBytes[t]), q.tierCost(n, t)})
	}
	if a.Target > 0 && len(q.Tiers) > 1 {
		with := func(steps int) *node { return q.plan(n.count, fastBytes*float64(steps)/fastSteps) }
		small := with(first(0, fastSteps, func(steps int) bool { return q.metBy(with(steps)) }))
		a.SmallestFast = &smallest{uint64(small.Tiers[0].CapacityBytes), search.Describe(small.Model, &small.layout), math.Round(small.throughput.Mixed), q.cost(small)}
	}
	return a, nil
}

// first bisects for the least number that suffices. The last must.
func first(least, last int, suffices func(int) bool) int {
	for least < last {
		if middle := (least + last) / 2; suffices(middle) {
			last = middle
		} else {
			least = middle + 1
		}
	}
	return last
}

func (q *question) metBy(n *node) bool { return n.fits && n.throughput.Mixed >= q.Target.OpsPerSecond }

// cost is that of the whole cluster.
func (q *question) cost(n *node) float64 {
	each := q.Node.Price + n.memoryBytes/float64(size.GiB)*q.Node.MemoryPricePerGiB
	for t := range n.Tiers {
		each += q.tierCost(n, t)
	}
	return math.Round(100*each*float64(n.count)) / 100
}

func (q *question) tierCost(n *node, tier int) float64 {
	return n.Tiers[tier].CapacityBytes / 1e12 * q.Tiers[tier].PricePerTB
}
