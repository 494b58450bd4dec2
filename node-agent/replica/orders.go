package replica

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A member answers if it has within this time, and keeps up if it lacks no more committed entries than this.
	answerWithin  = 500 * time.Millisecond
	keepUpEntries = 64
	// A member is reported as lagging after this many silent ticks, or this many entries behind.
	silentTicks    = 2 * electionTicks
	laggingEntries = 4096
	// A transfer that fails stops writes for an election timeout, so the next one waits.
	transferGapTicks = 5 * electionTicks
)

type directing struct {
	order        *kaisov1.ShardOrder
	changeIndex  uint64 // Of the last change that this leader proposed.
	resigning    bool
	transfers    int // Where among the members the next one begins.
	nextTransfer int // A tick.
}

func (l *loop) setOrder(order *kaisov1.ShardOrder) {
	if l.order = order; l.orderStands() && l.role == raft.StateLeader {
		l.rouse()
		l.direct()
	}
}

func (l *loop) orderStands() bool {
	return l.order.GetEpoch() == l.members.Epoch && l.order.GetLeaderNodeId() != l.node.ID
}

// direct does what only a leader can: it hands over when it should, and carries out the controller's order.
func (l *loop) direct() {
	l.advance()
	if !l.mayPropose() {
		return
	}
	stands := l.orderStands()
	if l.unwell() || stands && l.order.GetRemoveNodeId() == l.node.ID {
		if l.transferTo(l.members.Members...) {
			return
		}
	}
	if !stands || !l.serving() || l.appliedTo.Index < l.changeIndex {
		return
	}
	if heir := shard.MemberOn(l.members, l.order.GetLeaderNodeId()); heir != nil {
		l.transferTo(heir)
	} else if next, _ := shard.After(l.members, l.order); next != nil && l.isSafe(next) {
		l.proposeChange(next)
	}
}

// transferTo hands the leadership to one of the members that seems fit for it. One that is not declines,
// so the next try begins with another.
func (l *loop) transferTo(members ...*kaisov1.Member) bool {
	for i := range members {
		heir := members[(l.transfers+i)%len(members)]
		fit := heir.ReplicaId != l.id && !heir.Learner && l.keepsUp(heir.ReplicaId) && !l.node.Peers.State(heir.NodeId).Sick
		if fit && l.ticks >= l.nextTransfer {
			l.transfers, l.nextTransfer = l.transfers+i+1, l.ticks+transferGapTicks
			l.raft.TransferLeader(heir.ReplicaId)
			return true
		}
	}
	return false
}

// isSafe reports whether the group could go on committing after a change.
func (l *loop) isSafe(next *kaisov1.ShardDescriptor) bool {
	if promoted := shard.MemberOn(next, l.order.GetPromoteNodeId()); promoted != nil && !l.keepsUp(promoted.ReplicaId) {
		return false
	}
	// A split without room would hold up the deletes that could make some.
	if l.order.GetSplit() != nil && l.node.Host.Health().Full {
		return false
	}
	voters, working := shard.Voters(next), 0
	for _, voter := range voters {
		if voter.ReplicaId == l.id || l.keepsUp(voter.ReplicaId) {
			working++
		}
	}
	return working > len(voters)/2 && shard.MemberOn(next, l.node.ID) != nil
}

func (l *loop) keepsUp(id uint64) bool {
	progress := l.progressOf(id)
	return progress.State == tracker.StateReplicate && progress.Match+keepUpEntries >= l.commit &&
		time.Since(l.contacts[id].answeredAt) <= answerWithin
}

func (l *loop) progressOf(id uint64) (found tracker.Progress) {
	l.raft.WithProgress(func(each uint64, _ raft.ProgressType, progress tracker.Progress) {
		if each == id {
			found = progress
		}
	})
	return found
}

func (l *loop) proposeChange(next *kaisov1.ShardDescriptor) {
	data, err := proto.Marshal(&kaisov1.LogCommand{FeatureLevel: features.First, Kind: &kaisov1.LogCommand_Change{Change: l.order}})
	if change := difference(l.members, next); err == nil && change != nil {
		change.Context = data
		err = l.raft.ProposeConfChange(change)
	} else if err == nil {
		err = l.raft.Propose(data)
	}
	if err == nil { // Or the next tick tries again.
		l.changeIndex = l.lastIndex + 1
		l.advance()
	}
}

// difference returns Raft's form of one change of members, or nil if they are the same.
func difference(old, next *kaisov1.ShardDescriptor) *raftpb.ConfChange {
	for _, member := range slices.Concat(old.Members, next.Members) {
		change := &raftpb.ConfChange{NodeId: new(member.ReplicaId)}
		switch before, after := shard.MemberOn(old, member.NodeId), shard.MemberOn(next, member.NodeId); {
		case before == nil:
			change.Type = raftpb.ConfChangeAddLearnerNode.Enum()
		case after == nil:
			change.Type = raftpb.ConfChangeRemoveNode.Enum()
		case before.Learner != after.Learner:
			change.Type = raftpb.ConfChangeAddNode.Enum()
		default:
			continue
		}
		return change
	}
	return nil
}

func (l *loop) changeMembers(next *kaisov1.ShardDescriptor) {
	change := difference(l.members, next)
	l.setMembers(next)
	l.publish()
	if change != nil {
		l.raft.ApplyConfChange(change)
	}
}

// silent reports whether a member is out of reach, or does not answer although its node does.
func (l *loop) silent(id uint64) bool {
	c := l.contacts[id]
	return c.missed > silentTicks || !l.node.Peers.State(c.nodeID).Up
}

func (l *loop) noteLagging() {
	if l.role != raft.StateLeader {
		return
	}
	l.lagging = nil
	l.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if id != l.id && (l.silent(id) || progress.Match == 0 || progress.State == tracker.StateSnapshot || progress.Match+laggingEntries < l.commit) {
			l.lagging = append(l.lagging, id)
		}
	})
	l.publish()
}
