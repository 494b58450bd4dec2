package plan

import (
	"cmp"
	"maps"
	"slices"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// homes is where the policies let one keyspace's shards be.
type homes struct {
	// barred is by the index of a site.
	barred []bool
	// fit counts the nodes that are fit and not barred, and zones are theirs.
	fit   int
	zones []string
	// leaderZone is empty unless one is asked for, and is among those zones.
	leaderZone string
}

// placementRules takes each policy as it is stored, unless an operator has rolled it back.
func (c Cluster) placementRules() Rules {
	policies := map[string]*kaisov1.TierPolicy{}
	maps.Copy(policies, c.Policies)
	for name, rollout := range c.Rollouts {
		if rollout.State != kaisov1.RolloutState_ROLLOUT_STATE_ROLLED_BACK {
			continue
		}
		if delete(policies, name); rollout.Previous != nil {
			policies[name] = rollout.Previous
		}
	}
	c.Policies = policies
	return NewRules(c)
}

func (v *survey) homesOf(keyspaceID uint64) *homes {
	placement := v.rules.placements[keyspaceID]
	if h := v.homes[placement]; h != nil {
		return h
	}
	h := &homes{barred: make([]bool, len(v.sites))}
	for i, n := range v.sites {
		if h.barred[i] = !v.rules.MayHost(keyspaceID, n.Node); n.fit() && !h.barred[i] {
			if h.fit++; !slices.Contains(h.zones, n.Zone) {
				h.zones = append(h.zones, n.Zone)
			}
		}
	}
	if zone := v.rules.LeaderZone(keyspaceID); slices.Contains(h.zones, zone) {
		h.leaderZone = zone
	}
	v.homes[placement] = h
	return h
}

func (h *homes) bars(n *site) bool { return n.index >= 0 && h.barred[n.index] }

// leadsFrom tells whether a leader on the node is in its zone.
func (h *homes) leadsFrom(n *site) bool { return h.leaderZone == "" || n.Zone == h.leaderZone }

// anchors tells whether a node has the shard's last replica in its leaders' zone.
func (v *survey) anchors(s *shard, n *site) bool {
	return s.leaderZone != "" && n.Zone == s.leaderZone && v.inZone(s, n.Zone) == 1
}

// homeLeaders brings leaders to their zone, and first a replica if the shard has none there.
func (v *survey) homeLeaders() {
	for _, s := range v.shards {
		if s.leaderZone == "" || !s.idle() || s.leadsFrom(s.leader) || v.resting(s) {
			continue
		}
		reason := "its leaders belong in zone " + s.leaderZone
		usable := func(n *site) bool { return s.leadsFrom(n) && v.steady(n) }
		if next := s.successor(usable); next != nil && v.canStep(s) {
			v.moveLeader(s, next, 0, reason)
		} else if v.inZone(s, s.leaderZone) == 0 && v.calm(s) && v.canFill(s) {
			v.rehome(s, s.members, usable, reason)
		}
	}
}

// rehome moves the one of some members that the shard would miss least to the best usable node, if there is one.
func (v *survey) rehome(s *shard, members []member, usable func(*site) bool, reason string) {
	from := slices.MinFunc(members, func(a, b member) int {
		return cmp.Or(cmp.Compare(v.inZone(s, b.site.Zone), v.inZone(s, a.site.Zone)), trueFirst(a.site != s.leader, b.site != s.leader))
	}).site
	to := v.best(func(n *site) bool {
		return !s.bars(n) && usable(n) && v.canHost(s, n) && n.fillsIn < fillsPerNode && (n.Zone == from.Zone || v.inZone(s, n.Zone) < v.inZone(s, from.Zone))
	}, func(a, b *site) int { return cmp.Compare(s.failure(a), s.failure(b)) })
	if to != nil {
		v.addLearner(s, to, from.NodeId, 0, reason)
	}
}
