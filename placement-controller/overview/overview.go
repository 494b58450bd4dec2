// Package overview turns a cluster's status into what an operator wants first: its health and what to do about it,
// its load, where its data lies, and what its fast tiers buy. The dashboard, `kaiso top` and `kaiso doctor` all show
// this. It does no I/O.
package overview

import (
	"cmp"
	"maps"
	"slices"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Fleet is a cluster at one moment. It never changes once made.
type Fleet struct {
	ClusterID string   `json:"clusterId"`
	Health    Severity `json:"health"`
	// Findings has the gravest first.
	Findings []Note `json:"findings"`
	Load     Load   `json:"load"`
	// Gain is that of all nodes that have one, together.
	Gain float64 `json:"gain"`
	// Tiers adds up those of one name, fastest first. A node that is down counts as last seen.
	Tiers   []Tier `json:"tiers"`
	NodesUp int    `json:"nodesUp"`
	// Nodes and Keyspaces are in the order of the status.
	Nodes     []Node     `json:"nodes"`
	Keyspaces []Keyspace `json:"keyspaces"`
	Shards    Shards     `json:"shards"`

	status *kaisov1.GetStatusResponse
	// places has each node's index in Nodes.
	places map[string]int
}

// Load is what clients ask of a node, or of all.
type Load struct {
	CallsPerSecond float64 `json:"callsPerSecond"`
	// LatencyMicros is the mean, from a call's arrival until its reply is ready.
	LatencyMicros          float64 `json:"latencyMicros"`
	MigratedBytesPerSecond float64 `json:"migratedBytesPerSecond"`
}

// Tier is one of a node, or all of one name.
type Tier struct {
	Name          string `json:"name"`
	CapacityBytes uint64 `json:"capacityBytes"`
	UsedBytes     uint64 `json:"usedBytes"`
	TableBytes    uint64 `json:"tableBytes"`
	CacheBytes    uint64 `json:"cacheBytes"`
	// ReadsPerSecond counts those that missed the block cache.
	ReadsPerSecond float64 `json:"readsPerSecond"`
}

// Of describes a status. Rates that take two reports come from the last overview, which may be nil.
func Of(status *kaisov1.GetStatusResponse, now time.Time, last *Fleet) *Fleet {
	if last == nil {
		last = &Fleet{}
	}
	f := &Fleet{ClusterID: status.ClusterId, status: status, places: make(map[string]int, len(status.Nodes))}
	for i, reported := range status.Nodes {
		id := reported.Node.GetNodeId()
		before, _ := last.Node(id)
		f.Nodes, f.places[id] = append(f.Nodes, nodeOf(reported, now, before)), i
	}
	f.addUpNodes()
	f.addUpShards()
	f.examine()
	return f
}

// Node finds one by its ID.
func (f *Fleet) Node(id string) (node Node, found bool) {
	if place, found := f.places[id]; found {
		return f.Nodes[place], true
	}
	return Node{}, false
}

// NameOf returns a node's name, or else its ID.
func (f *Fleet) NameOf(id string) string {
	if place, found := f.places[id]; found {
		return f.Nodes[place].Name
	}
	return id
}

func (f *Fleet) addUpNodes() {
	tiers, depths := map[string]Tier{}, map[string]int{}
	var spentMicros, predicted, untiered float64
	for _, node := range f.Nodes {
		if node.State != Down {
			f.NodesUp++
		}
		f.Load.CallsPerSecond += node.Load.CallsPerSecond
		f.Load.MigratedBytesPerSecond += node.Load.MigratedBytesPerSecond
		spentMicros += node.Load.CallsPerSecond * node.Load.LatencyMicros
		predicted, untiered = predicted+node.worth.predicted, untiered+node.worth.untiered
		for depth, tier := range node.Tiers {
			sum := tiers[tier.Name]
			tiers[tier.Name], depths[tier.Name] = Tier{
				tier.Name, sum.CapacityBytes + tier.CapacityBytes, sum.UsedBytes + tier.UsedBytes,
				sum.TableBytes + tier.TableBytes, sum.CacheBytes + tier.CacheBytes, sum.ReadsPerSecond + tier.ReadsPerSecond,
			}, max(depths[tier.Name], depth)
		}
	}
	f.Load.LatencyMicros, f.Gain = Ratio(spentMicros, f.Load.CallsPerSecond), Ratio(predicted, untiered)
	f.Tiers = slices.SortedFunc(maps.Values(tiers), func(a, b Tier) int {
		return cmp.Or(cmp.Compare(depths[a.Name], depths[b.Name]), cmp.Compare(a.Name, b.Name))
	})
}

// Ratio is 0 of a whole that is.
func Ratio[N uint64 | float64](part, whole N) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}
