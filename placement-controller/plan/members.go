package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A learner has fillTimeout to catch up, and as long again as its bytes take at slowestFill.
	// That is its share, each second, of the lowest rate at which a node may send snapshots.
	fillTimeout = time.Minute
	slowestFill = size.MiB / fillsPerNode
	// learnerGrace is how long a learner's node may be down, unless RepairAfter is shorter.
	learnerGrace = 20 * time.Second
	// startGrace is for nodes to come back after the whole cluster was down, unless RepairAfter is shorter.
	startGrace = time.Minute
	// restAfterFailure keeps a shard from trying the same node again at once.
	restAfterFailure = time.Minute
	maxFailedNodes   = 16
)

// whyLeaving says why a member is to be replaced, or nothing if it stays.
func (v *survey) whyLeaving(s *shard, m member) string {
	switch {
	case m.site.removed:
		return m.site.Name + " was removed"
	case m.condemned():
		return "a scrub has found fault with the replica on " + m.site.Name
	case m.lost():
		return "the replica on " + m.site.Name + " is lost"
	case v.dead(m):
		return m.site.Name + " stays down"
	case v.staysUnwell(s, m):
		return "the replica on " + m.site.Name + " stays unwell"
	case m.site.draining:
		return m.site.Name + " is draining"
	case s.bars(m.site):
		return "a policy keeps the keyspace off " + m.site.Name
	case m.NodeId == s.LeavingNodeId:
		return cmp.Or(s.Reason, "it is moving")
	}
	return ""
}

// dead needs two witnesses: a node that has lost its lease may only be cut off from etcd.
func (v *survey) dead(m member) bool {
	return !m.site.Live && v.UnchangedFor(m.site.Node, v.RepairAfter) && m.lagging && v.Now.Sub(v.Elected) >= min(v.RepairAfter, startGrace)
}

func (v *survey) staysUnwell(s *shard, m member) bool {
	return m.ails() && s.AilingSince[m.ReplicaId] != nil && v.Now.Sub(s.AilingSince[m.ReplicaId].AsTime()) >= v.RepairAfter
}

// shortage says why the shard needs another voter, or nothing if it has enough that stay.
func (v *survey) shortage(s *shard) (reason string) {
	staying := 0
	for _, m := range s.members {
		if why := v.whyLeaving(s, m); m.votes() && why == "" {
			staying++
		} else if m.votes() {
			reason = why
		}
	}
	if staying >= s.wanted() {
		return ""
	}
	return cmp.Or(reason, fmt.Sprintf("it has %d of %d replicas", staying, s.wanted()))
}

// settleMembers removes what is lost or outvoted, promotes or withdraws a learner, and removes a surplus.
func (v *survey) settleMembers(s *shard) {
	lost := slices.IndexFunc(s.members, member.lost)
	learner := slices.IndexFunc(s.members, func(m member) bool { return m.Learner })
	if lost >= 0 && s.members[lost].votes() {
		v.remove(s, s.members[lost], v.whyLeaving(s, s.members[lost]))
	} else if m := s.outvoted(); m != nil {
		v.remove(s, *m, v.whyLeaving(s, *m))
	} else if learner >= 0 {
		v.settleLearner(s, s.members[learner])
	} else if m := v.newcomer(s); m != nil && v.unwell(*m) {
		v.change(s, func(plan *kaisov1.ShardPlan) { v.giveUp(plan, m.NodeId) }, removal(*m), "the new replica does not work")
	} else if extra := v.surplus(s); extra != nil {
		v.remove(s, *extra, cmp.Or(v.whyLeaving(s, *extra), fmt.Sprintf("it has %d replicas, and needs %d", len(s.members), s.wanted())))
	} else if len(s.members) <= s.wanted() || s.Record.Order != nil {
		v.change(s, nil, nil, "")
	}
}

func (v *survey) settleLearner(s *shard, m member) {
	allowed := fillTimeout + time.Duration(s.bytes/uint64(slowestFill))*time.Second
	switch shortage := v.shortage(s); {
	case s.Record.Order.GetRemoveNodeId() == m.NodeId:
	case shortage == "" || m.site.draining || s.bars(m.site):
		v.change(s, func(plan *kaisov1.ShardPlan) { plan.LeavingNodeId = "" }, removal(m), "the learner is no longer wanted")
	case m.lost() || v.unwell(m) || s.Record.Order.GetPromoteNodeId() == m.NodeId && v.overdue(s, allowed):
		v.change(s, func(plan *kaisov1.ShardPlan) { v.giveUp(plan, m.NodeId) }, removal(m), "the learner could not be filled")
	default:
		v.change(s, nil, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_PromoteNodeId{PromoteNodeId: m.NodeId}}, shortage)
	}
}

// unwell tells whether a new replica is to be given up for the state of its node.
func (v *survey) unwell(m member) bool {
	return m.site.Sick() || !m.site.Live && m.lagging && v.UnchangedFor(m.site.Node, min(learnerGrace, v.RepairAfter))
}

func (v *survey) replacing(s *shard) bool {
	return slices.ContainsFunc(s.members, func(m member) bool { return v.whyLeaving(s, m) != "" })
}

// newcomer returns the voter that was last added, if it is to take the place of one that still works.
func (v *survey) newcomer(s *shard) *member {
	if len(s.members) != s.wanted()+1 {
		return nil
	}
	replaced := func(m member) bool { return m.works() && v.whyLeaving(s, m) != "" }
	last := &s.members[s.wanted()]
	if replaced(*last) || !slices.ContainsFunc(s.members, replaced) {
		return nil
	}
	return last
}

func (v *survey) giveUp(plan *kaisov1.ShardPlan, nodeID string) {
	failed := append(slices.DeleteFunc(plan.FailedNodeIds, func(id string) bool { return id == nodeID }), nodeID)
	plan.LeavingNodeId, plan.FailedNodeIds = "", failed[max(0, len(failed)-maxFailedNodes):]
	v.rest(plan, restAfterFailure)
}

func removal(m member) *kaisov1.ShardOrder {
	return &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_RemoveNodeId{RemoveNodeId: m.NodeId}}
}

func (v *survey) remove(s *shard, m member, reason string) {
	if s.Record.Order.GetRemoveNodeId() != "" || v.canStep(s) {
		v.change(s, func(plan *kaisov1.ShardPlan) {
			// A new leader reports no calls at first. Balancing must not take the shard for cold, and undo the move.
			if s.warm && m.site == s.leader {
				v.rest(plan, restAfterBalance)
			}
		}, removal(m), reason)
	} else if s.Record.Order != nil {
		v.change(s, nil, nil, "")
	}
}

// surplus returns the voter that the shard would miss least, if it has too many and the rest work as a majority.
func (v *survey) surplus(s *shard) *member {
	if len(s.members) <= s.wanted() || v.held(s) {
		return nil
	}
	spare := s.working() - majority(len(s.members)-1)
	if m := v.newcomer(s); m != nil && !m.works() {
		spare = 0
	}
	// While one is to leave, no other goes in its place: the newcomer may only be late to report.
	replacing := v.replacing(s)
	candidates := slices.DeleteFunc(slices.Clone(s.members), func(m member) bool {
		return m.works() && spare < 1 || replacing && v.whyLeaving(s, m) == ""
	})
	if len(candidates) == 0 {
		return nil
	}
	ordered := s.Record.Order.GetRemoveNodeId()
	return new(slices.MinFunc(candidates, func(a, b member) int {
		return cmp.Or(
			trueFirst(v.dead(a), v.dead(b)),
			trueFirst(a.damaged(), b.damaged()),
			trueFirst(!a.works() || a.site.Sick(), !b.works() || b.site.Sick()),
			trueFirst(a.NodeId == ordered, b.NodeId == ordered),
			trueFirst(!v.anchors(s, a.site), !v.anchors(s, b.site)),
			cmp.Compare(v.inZone(s, b.site.Zone), v.inZone(s, a.site.Zone)),
			cmp.Compare(b.site.share(0), a.site.share(0)),
			trueFirst(a.site != s.leader, b.site != s.leader))
	}))
}

// hopeless tells, without a search, that each node which could have a replica of the shard has one.
func (v *survey) hopeless(s *shard) bool {
	return count(s.members, func(m member) bool { return m.site.fit() && !s.bars(m.site) }) == s.fit
}

// replenish adds a learner to those of the shards that are short of voters, in the order given.
func (v *survey) replenish(shards []*shard) {
	for _, s := range shards {
		// The leader's files fill the learner, so a condemned one must hand over first.
		if v.shortage(s) == "" || !s.idle() || !v.canFill(s) || v.hopeless(s) || s.on(s.leader.NodeId).condemned() {
			continue
		}
		// Waiting for the best node is cheaper than moving the replica a second time.
		if target := v.target(s); target != nil && target.fillsIn < fillsPerNode {
			v.addLearner(s, target, "", 0, v.shortage(s))
		}
	}
}
