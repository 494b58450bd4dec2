package replica

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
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
