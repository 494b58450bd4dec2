package replica

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/raftlog"
)

const (
	// A message, and a batch for the applier, ends with the entry that reaches this size.
	messageBytes = 1 << 20
	applyBytes   = 4 << 20
	// These bound what a follower has been sent and has not yet made durable.
	inflightMessages = 256
	inflightBytes    = 8 << 20
)

func (r *Replica) newRaft() (raw *raft.RawNode, err error) {
	defer catch(&err)
	return raft.NewRawNode(&raft.Config{
		ID: r.id, Storage: storage{r.log, r}, Applied: r.Applied().Index, Logger: raftLogger{log: r.logger},
		ElectionTick: electionTicks, HeartbeatTick: 1, PreVote: true, CheckQuorum: true,
		AsyncStorageWrites: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
		MaxSizePerMsg: messageBytes, MaxCommittedSizePerReady: applyBytes,
		MaxInflightMsgs: inflightMessages, MaxInflightBytes: inflightBytes,
	})
}

// storage is the replica as Raft sees it.
type storage struct {
	*raftlog.Group
	r *Replica
}

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	members := &raftpb.ConfState{}
	for _, member := range s.r.Descriptor().Members {
		if member.Learner {
			members.Learners = append(members.Learners, member.ReplicaId)
		} else {
			members.Voters = append(members.Voters, member.ReplicaId)
		}
	}
	// A commit index alone is not worth a sync, so a flush can overtake it.
	hard := s.HardState()
	commit := max(hard.GetCommit(), s.r.Applied().Index)
	return &raftpb.HardState{Term: new(hard.GetTerm()), Vote: new(hard.GetVote()), Commit: &commit}, raftpb.EnsureConfState(members), nil
}

// Snapshot only names an index. The files travel beside Raft, and hold at least that much.
func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(s.r.applied.Load())}}, nil
}
