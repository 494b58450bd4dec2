package plan

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A node fills this many learners at once, and sends to as many. A cluster may have twice
	// that under way, and one more for each ten nodes.
	fillsPerNode = 2
	// The same, for the steps that copy nothing.
	stepsPerNode  = 8
	nodesPerExtra = 10
	// stepTimeout is how long a step that copies nothing may take before others go ahead.
	stepTimeout = 30 * time.Second
	// splitBackoff leaves a shard that could not split free to be moved, perhaps to where it can.
	splitBackoff = 2 * time.Minute
)

// Steps orders each shard's next step: first what keeps data safe and served, then splits, then what
// policies and heat ask for, then balance.
func Steps(c Cluster) Changes {
	v := newSurvey(c)
	urgentFirst := v.byUrgency()
	for _, s := range urgentFirst {
		v.carryOn(s)
	}
	v.relieveLeaders()
	v.replenish(urgentFirst)
	for _, s := range v.shards {
		key := s.lead.GetSplitKey()
		due := cuts(s.Start, s.End, key) && !c.Now.Before(s.SplitAfter.AsTime())
		if due && s.idle() && !deleted(s.keyspace) && v.canStep(s) && len(c.Shards) < maxShards {
			v.split(s, key, "it is past its keyspace's split rule")
		}
	}
	// A move that can wait must not take the turn of a rebuild that is still removing its lost replica.
	v.rebuilding = slices.ContainsFunc(urgentFirst, func(s *shard) bool { return v.missing(s) > 0 && v.rebuildable(s) })
	v.homeLeaders()
	v.coolLeaders()
	v.balanceReplicas()
	v.balanceLeaders()
	return v.changes
}

// carryOn ends an order that is done or cannot be, and takes a change of members to its end.
func (v *survey) carryOn(s *shard) {
	switch step := s.Record.Order.GetStep().(type) {
	case *kaisov1.ShardOrder_AddLearnerNodeId:
		if !v.site(step.AddLearnerNodeId).fit() || v.overdue(s, stepTimeout) {
			v.change(s, func(plan *kaisov1.ShardPlan) { v.giveUp(plan, step.AddLearnerNodeId) }, nil, "")
		}
	case *kaisov1.ShardOrder_LeaderNodeId:
		if target := v.site(step.LeaderNodeId); s.leader == target || !target.fit() || v.overdue(s, stepTimeout) {
			v.change(s, nil, nil, "")
		}
	case *kaisov1.ShardOrder_Split:
		if v.overdue(s, stepTimeout) {
			v.change(s, func(plan *kaisov1.ShardPlan) { plan.SplitAfter = timestamppb.New(v.Now.Add(splitBackoff)) }, nil, "")
		}
	case *kaisov1.ShardOrder_Recovery:
	default:
		if s.led() {
			v.settleMembers(s)
		}
	}
}

func (v *survey) overdue(s *shard, limit time.Duration) bool {
	return v.Now.Sub(s.OrderedAt.AsTime()) >= limit
}

func (v *survey) canStep(s *shard) bool {
	return !v.changes.full() && s.leader.steps < stepsPerNode && v.steps < 2*stepsPerNode+len(v.sites)/nodesPerExtra
}

func (v *survey) canFill(s *shard) bool { return v.canFillAny() && s.leader.fillsOut < fillsPerNode }

func (v *survey) canFillAny() bool {
	return !v.changes.full() && !v.rebuilding && v.fills < v.maxFills()
}

func (v *survey) maxFills() int { return 2*fillsPerNode + len(v.sites)/nodesPerExtra }

// change edits a shard's plan and sets its order. Either may be nil. An order that stands keeps its time.
func (v *survey) change(s *shard, edit func(*kaisov1.ShardPlan), order *kaisov1.ShardOrder, reason string) {
	if order != nil {
		order.Epoch = s.Epoch
	}
	if v.changes.full() || proto.Equal(order, s.Record.Order) && (order != nil || s.LeavingNodeId == "") {
		return
	}
	plan := proto.CloneOf(s.ShardPlan)
	if edit != nil {
		edit(plan)
	}
	plan.Record.Order, plan.OrderedAt, plan.Reason = order, timestamppb.New(v.Now), reason
	if order == nil {
		plan.OrderedAt = nil
		if len(s.members) <= s.wanted() {
			plan.LeavingNodeId = "" // The move is over, or was given up.
		}
	}
	v.tally(s, -1)
	s.ShardPlan, s.changed = plan, true
	v.tally(s, 1)
	v.changes.putShard(plan)
}

func (v *survey) split(s *shard, key []byte, reason string) {
	split := &kaisov1.Split{Key: key, ChildShardId: v.changes.newShardID(v.Cluster)}
	v.change(s, nil, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_Split{Split: split}}, reason)
}

// addLearner begins a move, if a member is leaving, or else adds to the members.
func (v *survey) addLearner(s *shard, target *site, leavingNodeID string, rest time.Duration, reason string) {
	v.change(s, func(plan *kaisov1.ShardPlan) {
		plan.LeavingNodeId = leavingNodeID
		v.rest(plan, rest)
	}, &kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_AddLearnerNodeId{AddLearnerNodeId: target.NodeId}}, reason)
}

func (v *survey) moveLeader(s *shard, target *site, rest time.Duration, reason string) {
	v.change(s, func(plan *kaisov1.ShardPlan) { v.rest(plan, rest) },
		&kaisov1.ShardOrder{Step: &kaisov1.ShardOrder_LeaderNodeId{LeaderNodeId: target.NodeId}}, reason)
}

func (v *survey) rest(plan *kaisov1.ShardPlan, period time.Duration) {
	if until := v.Now.Add(period); period > 0 && until.After(plan.RestUntil.AsTime()) {
		plan.RestUntil = timestamppb.New(until)
	}
}

func (v *survey) resting(s *shard) bool { return v.Now.Before(s.RestUntil.AsTime()) }

// Step describes a shard's order for people. It is empty if there is none.
func (c Cluster) Step(plan *kaisov1.ShardPlan) string {
	name := func(id string) string { return c.NodePlans[id].GetName() }
	var text string
	switch step := plan.Record.Order.GetStep().(type) {
	case nil:
		return ""
	case *kaisov1.ShardOrder_AddLearnerNodeId:
		text = "adding a learner on " + name(step.AddLearnerNodeId)
	case *kaisov1.ShardOrder_PromoteNodeId:
		text = "filling the learner on " + name(step.PromoteNodeId)
	case *kaisov1.ShardOrder_RemoveNodeId:
		text = "removing the replica on " + name(step.RemoveNodeId)
	case *kaisov1.ShardOrder_LeaderNodeId:
		text = "moving the leader to " + name(step.LeaderNodeId)
	case *kaisov1.ShardOrder_Split:
		text = fmt.Sprintf("splitting off shard %d at %.40q", step.Split.ChildShardId, step.Split.Key)
	case *kaisov1.ShardOrder_Recovery:
		text = "starting again on " + name(step.Recovery.Shard.Members[0].NodeId)
	}
	if plan.Reason == "" {
		return text
	}
	return text + ": " + plan.Reason
}
