package plan

import (
	"cmp"
	"slices"
	"time"
)

const (
	// Nodes within this ratio of each other count as balanced.
	tolerance = 1.1
	// A node gets nothing for balance until it has been well for steadyAfter.
	steadyAfter = 10 * time.Second
	// restAfterBalance lets the reports show one move before the shard gets another.
	restAfterBalance = 30 * time.Second
)

// relieveLeaders takes leaderships off the nodes that are sick or draining, and off damaged replicas.
func (v *survey) relieveLeaders() {
	for _, s := range v.shards {
		if s.leader == nil {
			continue
		}
		var reason string
		switch {
		case s.leader.Sick() || s.leader.draining:
			reason = s.leader.Name + " is " + s.leader.whyUnfit()
		case slices.ContainsFunc(s.members, func(m member) bool { return m.site == s.leader && m.damaged() }):
			reason = "the replica on " + s.leader.Name + " is damaged"
		default:
			continue
		}
		if next := s.successor(func(*site) bool { return true }); next != nil && s.idle() && v.canStep(s) {
			v.moveLeader(s, next, 0, reason)
		}
	}
}

// calm tells whether a shard is whole and well enough to be moved for balance alone.
func (v *survey) calm(s *shard) bool {
	return s.idle() && !deleted(s.keyspace) && !v.resting(s) && s.working() == s.wanted() && v.shortage(s) == ""
}

// steady leaves out a node whose scheme is on trial, since new load would spoil the measurement.
func (v *survey) steady(n *site) bool {
	return n.fit() && !n.Changing() && v.UnchangedFor(n.Node, steadyAfter)
}

// balanceReplicas moves replicas out of crowded zones and off full nodes. Each move makes the
// spread over zones better, or leaves it and evens out the bytes, so moves come to an end.
func (v *survey) balanceReplicas() {
	if !v.canFillAny() {
		return
	}
	closed := func(n *site) bool { return n.fillsIn >= fillsPerNode || !v.steady(n) }
	targets := slices.DeleteFunc(slices.Clone(v.sites), closed)
	emptiestFirst := func(a, b *site) int { return cmp.Compare(a.share(0), b.share(0)) }
	slices.SortStableFunc(targets, emptiestFirst)
	shards := slices.Clone(v.shards)
	slices.SortFunc(shards, func(a, b *shard) int { return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.index, b.index)) })
	for _, s := range shards {
		if s.leader == nil || len(targets) == 0 || !v.canFill(s) || s.balanced(targets[0]) || !v.calm(s) {
			continue
		}
		worstFirst := slices.Clone(s.members)
		slices.SortStableFunc(worstFirst, func(a, b member) int {
			return cmp.Or(cmp.Compare(v.inZone(s, b.site.Zone), v.inZone(s, a.site.Zone)), emptiestFirst(b.site, a.site))
		})
		for _, m := range worstFirst {
			if target, reason := v.betterHome(s, m.site, targets); target != nil {
				v.addLearner(s, target, m.NodeId, restAfterBalance, reason)
				targets = slices.DeleteFunc(targets, closed)
				slices.SortStableFunc(targets, emptiestFirst)
				break
			}
		}
	}
}

// balanced tells, without a search, that a calm shard has no better home for any of its replicas.
func (s *shard) balanced(emptiest *site) bool {
	inZone := func(zone string) int { return count(s.members, func(m member) bool { return m.site.Zone == zone }) }
	return !slices.ContainsFunc(s.members, func(m member) bool {
		neighbours := inZone(m.site.Zone) - 1
		return m.site.share(0) > tolerance*emptiest.share(0) ||
			neighbours > 0 && slices.ContainsFunc(s.zones, func(zone string) bool { return inZone(zone) < neighbours })
	})
}

// betterHome returns a node that should have a shard's replica in place of another, and why.
func (v *survey) betterHome(s *shard, from *site, emptiestFirst []*site) (home *site, reason string) {
	neighbours := v.inZone(s, from.Zone) - 1
	crowded := slices.ContainsFunc(s.zones, func(zone string) bool { return v.inZone(s, zone) < neighbours })
	// Half the weight would break even. The rest is a margin against estimates that waver.
	margin := 0.75 * s.weight()
	anchors := v.anchors(s, from)
	for _, to := range emptiestFirst {
		if s.bars(to) {
			continue
		}
		uneven := from.share(0) > tolerance*to.share(0)
		if home != nil && s.failure(home) == 0 || !crowded && (!uneven || to.share(0) > from.share(-margin)) {
			break
		}
		if anchors && to.Zone != from.Zone || from == s.leader && !s.keepsHeat(to) {
			continue
		}
		if !v.canHost(s, to) || home != nil && s.failure(to) > s.failure(home) {
			continue
		}
		switch there := v.inZone(s, to.Zone); {
		case there < neighbours:
			home, reason = to, "to spread it over zones"
		case (there == neighbours || to.Zone == from.Zone) && uneven && to.share(margin) <= from.share(-margin):
			home, reason = to, "to balance bytes with "+from.Name
		}
	}
	return home, reason
}

func (v *survey) balanceLeaders() {
	for _, s := range v.shards {
		if s.leader == nil || !v.canStep(s) {
			continue
		}
		next := s.successor(func(n *site) bool {
			uneven := s.leader.leaders >= n.leaders+2 && float64(s.leader.leaders) > tolerance*float64(n.leaders)
			return uneven && v.steady(n) && s.leadsFrom(n) && s.keepsHeat(n)
		})
		if next != nil && v.calm(s) {
			v.moveLeader(s, next, restAfterBalance, "to balance leaders")
		}
	}
}

// whyUnfit is a word or two for a node that is not fit.
func (n *site) whyUnfit() string {
	switch {
	case n.removed:
		return "removed"
	case !n.Live:
		return "down"
	case n.Sick():
		return "sick"
	case n.draining:
		return "draining"
	}
	return "not ready"
}
