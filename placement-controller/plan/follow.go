package plan

import (
	"bytes"
	"cmp"
	"maps"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Follow brings the shards' records up to what replicas report. A node that is down counts too,
// since a replica reports only what its shard has committed.
func Follow(c Cluster) Changes {
	reported, unsettled := latestReported(c)
	c.Shards = unsettled
	v := newSurvey(c)
	for _, s := range v.shards {
		if v.changes.full() {
			break
		}
		heirs := reported.heirs(s.ShardDescriptor)
		// Once a recovery is ordered, nothing that the old group does counts.
		if heirs == nil || heirs[0].Epoch < s.Record.Order.GetRecovery().GetShard().GetEpoch() {
			v.followLeader(s)
			continue
		}
		for _, heir := range heirs {
			plan := &kaisov1.ShardPlan{Record: &kaisov1.ShardRecord{Shard: heir}, RestUntil: s.RestUntil, AilingSince: s.AilingSince, Scrub: s.Scrub}
			if heir.ShardId == s.ShardId {
				plan.LeavingNodeId, plan.Reason, plan.Record.ScrubId = s.LeavingNodeId, s.Reason, s.Record.ScrubId
				if promoted := count(heir.Members, func(m *kaisov1.Member) bool { return !m.Learner }) > count(s.members, member.votes); !promoted {
					plan.FailedNodeIds = s.FailedNodeIds
				} else {
					v.noteFill(s)
				}
			}
			if next := v.newShard(plan); next.leader != nil {
				plan.Record.LeaderNodeId = next.leader.NodeId
			} else if next.on(s.Record.LeaderNodeId) != nil {
				plan.Record.LeaderNodeId = s.Record.LeaderNodeId
			}
			v.changes.putShard(plan)
		}
	}
	return v.changes
}

// followLeader notes who leads, and since when each member has ailed.
func (v *survey) followLeader(s *shard) {
	if s.leader == nil {
		return
	}
	ailing := map[uint64]*timestamppb.Timestamp{}
	for _, m := range s.members {
		if m.ails() {
			ailing[m.ReplicaId] = cmp.Or(s.AilingSince[m.ReplicaId], timestamppb.New(v.Now))
		}
	}
	succeeded := s.leader.NodeId != s.Record.LeaderNodeId
	if !succeeded && maps.Equal(ailing, s.AilingSince) {
		return
	}
	plan := proto.CloneOf(s.ShardPlan)
	plan.Record.LeaderNodeId, plan.AilingSince = s.leader.NodeId, ailing
	if succeeded {
		plan.SplitAfter = nil // Its node may have the room.
	}
	v.changes.putShard(plan)
}

// descriptors holds the latest that begins at each place. A shard's start never changes.
type descriptors map[place]*kaisov1.ShardDescriptor

type place struct {
	keyspaceID uint64
	start      string
}

// latestReported leaves out those that are already on record. It also returns the few shards whose
// records may need a change, so that a round need not survey the rest.
func latestReported(c Cluster) (latest descriptors, unsettled map[uint64]*kaisov1.ShardPlan) {
	latest, unsettled = descriptors{}, map[uint64]*kaisov1.ShardPlan{}
	for nodeID, node := range c.Nodes {
		for id, report := range node.Replicas {
			d, plan := report.Shard, c.Shards[id]
			later := d.GetEpoch() > plan.GetRecord().GetShard().GetEpoch()
			if later {
				if at := (place{d.KeyspaceId, string(d.Start)}); d.Epoch > latest[at].GetEpoch() {
					latest[at] = d
				}
			}
			if plan != nil && (later || report.Leading && (nodeID != plan.Record.GetLeaderNodeId() || len(report.LaggingReplicaIds)+len(plan.AilingSince) > 0)) {
				unsettled[id] = plan
			}
		}
	}
	return latest, unsettled
}

// heirs returns later descriptors that cover just the range of an old one, or nil. So after a
// split the old record stands until both halves are reported, and the routes never have a gap.
func (latest descriptors) heirs(old *kaisov1.ShardDescriptor) []*kaisov1.ShardDescriptor {
	heirs := latest.cover(old.KeyspaceId, old.Start, old.End)
	for i, heir := range heirs {
		if heir.Epoch <= old.Epoch || (heir.ShardId == old.ShardId) != (i == 0) {
			return nil
		}
	}
	return heirs
}

// cover returns descriptors that hold each key of a range once and no other, or nil.
func (latest descriptors) cover(keyspaceID uint64, start, end []byte) (cover []*kaisov1.ShardDescriptor) {
	for {
		next := latest[place{keyspaceID, string(start)}]
		if next == nil {
			return nil
		}
		if cover = append(cover, next); bytes.Equal(next.End, end) {
			return cover
		}
		if !cuts(start, end, next.End) {
			return nil
		}
		start = next.End
	}
}

// cuts tells whether a routing key divides a range into two that are not empty.
func cuts(start, end, key []byte) bool {
	return routing.Span{Start: start, End: end}.Contains(key) && !bytes.Equal(key, start)
}
