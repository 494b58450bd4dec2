package replica

import (
	"fmt"
	"slices"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const learner = 9

// crowdedLeader is replica 1 of so many voters and a learner, just after a brisk tick.
func crowdedLeader(voters uint64) *loop {
	l := &loop{members: &kaisov1.ShardDescriptor{}, contacts: map[uint64]*contact{}}
	for id := uint64(1); id <= learner; id++ {
		l.contacts[id] = &contact{nodeID: fmt.Sprint(id)}
		if id <= voters || id == learner {
			l.members.Members = append(l.members.Members, &kaisov1.Member{ReplicaId: id, NodeId: fmt.Sprint(id), Learner: id == learner})
		}
	}
	l.pending = []*batch{{proposals: make([]*Proposal, 2)}}
	l.scribes.resetAfter(briskEntries)
	return l
}

func (l *loop) acknowledge(index uint64, from ...uint64) {
	for _, id := range from {
		l.noteScribe(&raftpb.Message{From: &id, Index: &index})
	}
}

func (l *loop) expectLingering(t *testing.T, want ...uint64) {
	t.Helper()
	var got []uint64
	for _, member := range l.members.Members[1:] {
		if l.unhurried(&raftpb.Message{Type: raftpb.MsgApp.Enum(), To: &member.ReplicaId}) {
			got = append(got, member.ReplicaId)
		}
		if l.unhurried(&raftpb.Message{Type: raftpb.MsgHeartbeat.Enum(), To: &member.ReplicaId}) {
			t.Error("a heartbeat lingers")
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("appends to %v linger, not to %v", got, want)
	}
}

func TestAppendsLingerOnlyBeyondAMajorityThatHasAnswered(t *testing.T) {
	l := crowdedLeader(5)
	l.acknowledge(briskEntries, 2, 3)
	l.noteScribe(&raftpb.Message{From: new(uint64(2)), Index: new(uint64(briskEntries + 1)), Reject: new(true)})
	const stranger = 7
	l.acknowledge(briskEntries+1, learner, stranger, 4, 4)
	l.expectLingering(t)
	l.acknowledge(briskEntries+1, 5, 2, 3)
	l.expectLingering(t, 2, 3, learner)

	l.scribes.resetAfter(2 * briskEntries)
	l.expectLingering(t)
	l.acknowledge(2*briskEntries+1, 2, 3, 4)
	l.expectLingering(t, 4, 5, learner)
}

func TestAppendsDoNotLingerForALoneWriterOrAtALowRate(t *testing.T) {
	l := crowdedLeader(3)
	l.acknowledge(briskEntries+1, 3)
	l.pending = []*batch{{proposals: make([]*Proposal, 1)}}
	l.expectLingering(t)
	l.pending = append(l.pending, l.pending[0])
	l.expectLingering(t, 2, learner)

	l.scribes.resetAfter(2*briskEntries - 1)
	l.acknowledge(2*briskEntries, 3)
	l.expectLingering(t)
}
