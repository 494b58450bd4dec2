package plan

import (
	"cmp"
	"slices"

	"kaiso.dev/kaiso/placement-controller/costmodel"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A shard is hot with hotCalls a second, if that is also the mean of all shards or more. With half of that it is
// warm: it is not moved for its heat, but keeps its place, so that a load near the mark moves nothing to and fro.
const hotCalls = 100

// maxHeatSearches bounds a round's searches of all nodes.
const maxHeatSearches = 100

// gradeHeat marks the hot and warm shards, and gives each node its room on fast tiers.
func (v *survey) gradeHeat() {
	var total float64
	for _, s := range v.shards {
		total += float64(s.lead.GetCallsPerSecond())
	}
	mark := max(hotCalls, total/float64(max(len(v.shards), 1)))
	for _, s := range v.shards {
		calls := float64(s.lead.GetCallsPerSecond())
		s.hot, s.warm = calls >= mark, calls >= mark/2
	}
	var slowestFast float64
	for _, n := range v.sites {
		for _, tier := range n.upperTiers() {
			n.fastRoom += tierRoom(tier)
			slowestFast = max(slowestFast, readMicros(tier))
		}
	}
	// A node's only tier is fast if it is no slower than what other nodes have for one.
	for _, n := range v.sites {
		if tiers := n.Tiers(); len(tiers) == 1 && readMicros(tiers[0]) > 0 && readMicros(tiers[0]) <= slowestFast {
			n.fastRoom = tierRoom(tiers[0])
		}
	}
}

// upperTiers are those above the node's last data tier.
func (n *site) upperTiers() []*kaisov1.TierReport {
	for i, tier := range slices.Backward(n.Tiers()) {
		if tier.Role != "cache" {
			return n.Tiers()[:i]
		}
	}
	return nil
}

// tierRoom counts cold files and cached copies as room, since hot ones displace them.
func tierRoom(tier *kaisov1.TierReport) float64 {
	return max(0, float64(costmodel.CapacityInUse(tier))-float64(tier.LogBytes))
}

// readMicros is the latency of one reader, or 0 if it is not known.
func readMicros(tier *kaisov1.TierReport) float64 {
	for _, device := range tier.Devices {
		if reads := device.Profile.GetReads(); len(reads) > 0 {
			return reads[0].MeanLatencyMicros
		}
	}
	return 0
}

// fastBytes is the fast room that the shard's leader needs.
func (s *shard) fastBytes() float64 {
	if !s.warm {
		return 0
	}
	return float64(max(s.bytes, 1))
}

// suits tells whether the node has the fast room to lead the shard as well.
func (s *shard) suits(n *site) bool { return !s.warm || n.fastRoom-n.fastPromised >= s.fastBytes() }

// keepsHeat tells whether the shard would be no worse off for fast room, were it led by another node.
func (s *shard) keepsHeat(n *site) bool { return s.suits(n) || s.leader.fastRoom < 0 }

// coolLeaders moves hot shards' leaders off the nodes whose fast tiers cannot hold them all, the hottest
// first. If no voter has the room, it first moves a replica to a node that does.
func (v *survey) coolLeaders() {
	cramped := slices.DeleteFunc(slices.Clone(v.shards), func(s *shard) bool { return !s.hot || s.leader.fastRoom >= 0 })
	slices.SortStableFunc(cramped, func(a, b *shard) int { return cmp.Compare(b.lead.CallsPerSecond, a.lead.CallsPerSecond) })
	const reason = "it is hot, and goes where the fast tier has room"
	var mostRoom float64
	for _, n := range v.sites {
		if v.steady(n) {
			mostRoom = max(mostRoom, n.fastRoom)
		}
	}
	searches := 0
	for _, s := range cramped {
		if s.leader.fastRoom >= 0 || s.fastBytes() > mostRoom || !v.canStep(s) && (!v.canFill(s) || searches == maxHeatSearches) || !v.calm(s) {
			continue
		}
		usable := func(n *site) bool { return s.suits(n) && s.leadsFrom(n) && v.steady(n) }
		if next := s.successor(usable); next != nil {
			if v.canStep(s) {
				v.moveLeader(s, next, restAfterBalance, reason)
			}
		} else if v.canFill(s) && searches < maxHeatSearches && !slices.ContainsFunc(s.members, func(m member) bool { return s.suits(m.site) && s.leadsFrom(m.site) }) {
			searches++
			v.rehome(s, slices.DeleteFunc(slices.Clone(s.members), func(m member) bool { return !s.leadsFrom(m.site) }), usable, reason)
		}
	}
}
