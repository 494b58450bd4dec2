package shard

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// SpanOf returns a shard's routing keys.
func SpanOf(d *kaisov1.ShardDescriptor) routing.Span {
	return routing.Span{Start: d.GetStart(), End: d.GetEnd()}
}

func covers(outer, inner routing.Span) bool {
	both := outer.Intersect(inner)
	return bytes.Equal(both.Start, inner.Start) && bytes.Equal(both.End, inner.End)
}

// Holds reports whether one shard's range has all the keys of another's.
func Holds(outer, inner *kaisov1.ShardDescriptor) bool {
	return outer.KeyspaceId == inner.KeyspaceId && covers(SpanOf(outer), SpanOf(inner))
}

// MemberOn returns the shard's member on a node, or nil.
func MemberOn(d *kaisov1.ShardDescriptor, nodeID string) *kaisov1.Member {
	for _, member := range d.GetMembers() {
		if member.NodeId == nodeID {
			return member
		}
	}
	return nil
}

// Voters returns the members that are not learners.
func Voters(d *kaisov1.ShardDescriptor) []*kaisov1.Member {
	return slices.DeleteFunc(slices.Clone(d.GetMembers()), (*kaisov1.Member).GetLearner)
}

// After returns what an order makes of a shard, and the child if it is a split. It returns nil
// for an order that is void: one of another epoch, or one that does not fit the shard.
func After(d *kaisov1.ShardDescriptor, order *kaisov1.ShardOrder) (next, child *kaisov1.ShardDescriptor) {
	if order.GetEpoch() != d.Epoch {
		return nil, nil
	}
	next = proto.CloneOf(d)
	next.Epoch++
	switch step := order.Step.(type) {
	case *kaisov1.ShardOrder_AddLearnerNodeId:
		if MemberOn(d, step.AddLearnerNodeId) == nil {
			next.LastReplicaId++
			next.Members = append(next.Members, &kaisov1.Member{ReplicaId: next.LastReplicaId, NodeId: step.AddLearnerNodeId, Learner: true})
			return next, nil
		}
	case *kaisov1.ShardOrder_PromoteNodeId:
		if member := MemberOn(next, step.PromoteNodeId); member.GetLearner() {
			member.Learner = false
			return next, nil
		}
	case *kaisov1.ShardOrder_RemoveNodeId:
		next.Members = slices.DeleteFunc(next.Members, func(m *kaisov1.Member) bool { return m.NodeId == step.RemoveNodeId })
		if len(next.Members) < len(d.Members) && len(Voters(next)) > 0 {
			return next, nil
		}
	case *kaisov1.ShardOrder_Split:
		if key := step.Split.GetKey(); SpanOf(d).Contains(key) && !bytes.Equal(key, d.Start) && step.Split.ChildShardId != d.ShardId {
			child = proto.CloneOf(next)
			child.ShardId, child.Start, next.End = step.Split.ChildShardId, key, key
			return next, child
		}
	}
	return nil, nil
}
