package plan

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Follow brings the shards' records up to what replicas report. A node that is down counts too,
// since a replica reports only what its shard has committed.
func Follow(c Cluster) Changes {
	v, reported := newSurvey(c), latestReported(c)
	for _, s := range v.shards {
		if v.changes.full() {
			break
		}
		heirs := reported.heirs(s.ShardDescriptor)
		if heirs == nil {
			if s.leader != nil && s.leader.NodeId != s.Record.LeaderNodeId {
				plan := proto.CloneOf(s.ShardPlan)
				plan.Record.LeaderNodeId = s.leader.NodeId
				v.changes.putShard(plan)
			}
			continue
		}
		for _, heir := range heirs {
			plan := &kaisov1.ShardPlan{Record: &kaisov1.ShardRecord{Shard: heir}, RestUntil: s.RestUntil}
			if heir.ShardId == s.ShardId {
				plan.LeavingNodeId, plan.Reason = s.LeavingNodeId, s.Reason
				if promoted := count(heir.Members, func(m *kaisov1.Member) bool { return !m.Learner }) > count(s.members, member.votes); !promoted {
					plan.FailedNodeIds = s.FailedNodeIds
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

// descriptors holds the latest that begins at each place. A shard's start never changes.
type descriptors map[place]*kaisov1.ShardDescriptor

type place struct {
	keyspaceID uint64
	start      string
}

// latestReported leaves out those that are already on record.
func latestReported(c Cluster) descriptors {
	latest := descriptors{}
	for _, node := range c.Nodes {
		for id, report := range node.Replicas {
			if d := report.Shard; d.GetEpoch() > c.Shards[id].GetRecord().GetShard().GetEpoch() {
				if at := (place{d.KeyspaceId, string(d.Start)}); d.Epoch > latest[at].GetEpoch() {
					latest[at] = d
				}
			}
		}
	}
	return latest
}

// heirs returns later descriptors that cover just the range of an old one, or nil. So after a
// split the old record stands until both halves are reported, and the routes never have a gap.
func (latest descriptors) heirs(old *kaisov1.ShardDescriptor) (heirs []*kaisov1.ShardDescriptor) {
	for start := old.Start; ; {
		next := latest[place{old.KeyspaceId, string(start)}]
		if next.GetEpoch() <= old.Epoch || (next.ShardId == old.ShardId) != (heirs == nil) {
			return nil
		}
		if heirs = append(heirs, next); bytes.Equal(next.End, old.End) {
			return heirs
		}
		if !cuts(start, old.End, next.End) {
			return nil
		}
		start = next.End
	}
}

// cuts tells whether a routing key divides a range into two that are not empty.
func cuts(start, end, key []byte) bool {
	return routing.Span{Start: start, End: end}.Contains(key) && !bytes.Equal(key, start)
}
