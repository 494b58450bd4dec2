package replica

import (
	"context"
	"errors"
	"fmt"
	"math"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
)

const (
	// A message, and a batch for the applier, ends with the entry that reaches this size.
	messageBytes = 1 << 20
	applyBytes   = 4 << 20
	// These bound what a follower has been sent and has not yet made durable.
	inflightMessages = 256
	inflightBytes    = 8 << 20
)

// BeginLog gives a new replica its log, durably. It must never be called twice for one replica
// ID: the replica would forget its votes.
func BeginLog(log *raftlog.Log, s *shard.Shard) error {
	at := s.Applied()
	_, err := log.Reset(s.Descriptor().ShardId, raftlog.Position(at), &raftpb.HardState{Term: &at.Term, Commit: &at.Index})
	return err
}

// matchLog returns a replica's log, which then holds the applied entry. A snapshot may have put
// the state ahead of the log, or in conflict with it: then the entries go, and the votes stay.
func matchLog(ctx context.Context, log *raftlog.Log, shardID uint64, applied shard.Position) (*raftlog.Group, error) {
	group := log.Group(shardID)
	if group == nil {
		return nil, fmt.Errorf("its log is gone or %w", store.ErrCorrupt)
	}
	if err := settle(ctx, group); err != nil {
		return nil, err
	}
	term, err := group.Term(applied.Index)
	if errors.Is(err, raft.ErrCompacted) {
		return nil, fmt.Errorf("its files end at entry %d, before its log begins, so they are %w", applied.Index, store.ErrCorrupt)
	}
	if err == nil && term == applied.Term {
		return group, nil
	}
	hard := group.HardState()
	next := &raftpb.HardState{Term: new(max(hard.GetTerm(), applied.Term)), Commit: &applied.Index}
	if next.GetTerm() == hard.GetTerm() {
		next.Vote = new(hard.GetVote())
	}
	return log.Reset(shardID, raftlog.Position(applied), next)
}

// settle waits for the appends that an earlier run of the replica left under way.
func settle(ctx context.Context, group *raftlog.Group) error {
	settled := make(chan error, 1)
	group.Append(nil, nil, func(err error) { settled <- err })
	select {
	case err := <-settled:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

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

// Unpin lets the commit log cut the replica's entries up to an index, after a flush if need be. It never blocks.
func (r *Replica) Unpin(index uint64) {
	if r.flushing.Swap(true) {
		return
	}
	// Through the loop, so that no goroutine starts after Stop.
	r.mail.post(func(l *loop) {
		applied := l.appliedTo.Index // Raft may still read the entries after it, whatever the engine holds.
		r.workers.Go(func() {
			defer r.flushing.Store(false)
			if err := r.release(index, applied); err != nil && r.ctx.Err() == nil {
				r.logger.Debug("cannot release the log", "error", err)
			}
		})
	})
}

// makeRoom says why the log has no room for the replica just now, and then asks for a flush.
func (r *Replica) makeRoom() error {
	err := r.log.Room()
	if err != nil {
		r.Unpin(math.MaxUint64)
	}
	return err
}

// release flushes if `wanted` needs that, and releases what is flushed, up to `most`.
func (r *Replica) release(wanted, most uint64) error {
	if hold := r.hold.Load(); hold != 0 && r.log.Room() == nil {
		most = min(most, hold)
	}
	flushed, err := r.Flushed()
	if err == nil && flushed < min(wanted, most) {
		select {
		case r.node.Flushes <- struct{}{}:
		case <-r.ctx.Done():
			return nil
		}
		err = r.Flush()
		<-r.node.Flushes
		if err == nil {
			flushed, err = r.Flushed()
		}
	}
	if err != nil {
		return err
	}
	if r.log.Release(min(flushed, most)); r.log.Room() == nil {
		r.mail.poke()
	}
	return nil
}
