package replica

import (
	"fmt"
	"slices"
	"testing"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/peer"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const learner = 9

// surroundings are a healthy node, and a network that notes whom unhurried messages are for.
type surroundings struct {
	Host
	Peers
	lingering []uint64
}

func (*surroundings) Health() store.Health { return store.Health{} }

func (s *surroundings) Send(_ string, m peer.Message) bool {
	if m.Unhurried {
		s.lingering = append(s.lingering, m.Raft.GetTo())
	}
	return true
}

// crowdedLeader is replica 1 of so many voters and a learner, just after a brisk tick.
func crowdedLeader(t *testing.T, voters uint64) *loop {
	raw, err := raft.NewRawNode(&raft.Config{ID: 1, ElectionTick: electionTicks, HeartbeatTick: 1, Storage: raft.NewMemoryStorage(), MaxInflightMsgs: 1})
	if err != nil {
		t.Fatal(err)
	}
	around := &surroundings{}
	l := &loop{
		Replica: &Replica{id: 1, node: &Node{ID: "1", Host: around, Peers: around}},
		raft:    raw, members: &kaisov1.ShardDescriptor{Epoch: 1}, contacts: map[uint64]*contact{},
	}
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
		l.receive(inbound{Message: peer.Message{Raft: &raftpb.Message{Type: raftpb.MsgAppResp.Enum(), From: &id, Index: &index}}})
	}
}

func (l *loop) expectLingering(t *testing.T, want ...uint64) {
	t.Helper()
	network := l.node.Peers.(*surroundings)
	network.lingering = nil
	for _, member := range l.members.Members[1:] {
		l.send(&raftpb.Message{Type: raftpb.MsgApp.Enum(), To: &member.ReplicaId, Entries: []*raftpb.Entry{{}}})
		l.send(&raftpb.Message{Type: raftpb.MsgHeartbeat.Enum(), To: &member.ReplicaId})
	}
	if got := network.lingering; !slices.Equal(got, want) {
		t.Errorf("messages to %v linger, not to %v", got, want)
	}
}

func TestAppendsLingerOnlyBeyondAMajorityThatHasAnswered(t *testing.T) {
	l := crowdedLeader(t, 5)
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
	l := crowdedLeader(t, 3)
	l.acknowledge(briskEntries+1, 3)
	l.pending = []*batch{{proposals: make([]*Proposal, 1)}}
	l.expectLingering(t)
	l.pending = append(l.pending, l.pending[0])
	l.expectLingering(t, 2, learner)

	l.scribes.resetAfter(2*briskEntries - 1)
	l.acknowledge(2*briskEntries, 3)
	l.expectLingering(t)
}

func TestAppendsDoNotLingerWhileMembersMustKeepUp(t *testing.T) {
	l := crowdedLeader(t, 3)
	l.acknowledge(briskEntries+1, 3)
	l.order = &kaisov1.ShardOrder{Epoch: 1, Step: &kaisov1.ShardOrder_PromoteNodeId{PromoteNodeId: fmt.Sprint(learner)}}
	l.expectLingering(t)
	l.members.Epoch++
	l.expectLingering(t, 2, learner)
	l.resigning = true
	l.expectLingering(t)
}
