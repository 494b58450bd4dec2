package plan

import (
	"cmp"
	"slices"
)

// keepFree is the part of a node's capacity that new replicas must leave free.
const keepFree = 0.05

// best returns the first fit node in an order, and of equals the emptiest. It is nil if none is allowed.
func (v *survey) best(allowed func(*site) bool, order func(a, b *site) int) (best *site) {
	const weight = float64(emptyWeight)
	for _, n := range v.sites {
		if n.fit() && allowed(n) && (best == nil || cmp.Or(order(n, best), cmp.Compare(n.share(weight), best.share(weight))) < 0) {
			best = n
		}
	}
	return best
}

// target returns the best node for another replica of a shard, or nil.
func (v *survey) target(s *shard) *site {
	inZone := map[string]int{}
	for _, zone := range s.zones {
		inZone[zone] = v.inZone(s, zone)
	}
	return v.best(func(n *site) bool { return v.canHost(s, n) }, func(a, b *site) int {
		return cmp.Or(
			cmp.Compare(s.failure(a), s.failure(b)),
			trueFirst(s.leadsFrom(a) && inZone[s.leaderZone] == 0, s.leadsFrom(b) && inZone[s.leaderZone] == 0),
			cmp.Compare(inZone[a.Zone], inZone[b.Zone]),
			trueFirst(a.fillsIn < fillsPerNode, b.fillsIn < fillsPerNode),
			trueFirst(s.suits(a), s.suits(b)))
	})
}

func (v *survey) canHost(s *shard, n *site) bool {
	return !s.bars(n) && n.fit() && s.on(n.NodeId) == nil && n.hasRoom(s.bytes) && (s.failure(n) == 0 || !v.resting(s))
}

// failure is 0 unless a new replica of the shard has failed on the node, and the greater the later that was.
func (s *shard) failure(n *site) int { return slices.Index(s.FailedNodeIds, n.NodeId) + 1 }

func (n *site) hasRoom(bytes uint64) bool { return n.room-float64(bytes) >= keepFree*n.capacity }

// inZone counts a shard's members that are in a zone to stay.
func (v *survey) inZone(s *shard, zone string) int {
	return count(s.members, func(m member) bool { return m.site.Zone == zone && v.whyLeaving(s, m) == "" })
}

// successor returns a voter that could take over as leader, or nil. Of those in the leaders' zone, and then
// of those with the fast room that the shard needs, it is the one that leads the fewest shards.
func (s *shard) successor(allowed func(*site) bool) (best *site) {
	for _, m := range s.members {
		if n := m.site; n != s.leader && allowed(n) && m.works() && !m.damaged() && n.fit() && (best == nil || cmp.Or(
			trueFirst(s.leadsFrom(n), s.leadsFrom(best)), trueFirst(s.suits(n), s.suits(best)), cmp.Compare(n.leaders, best.leaders)) < 0) {
			best = n
		}
	}
	return best
}
