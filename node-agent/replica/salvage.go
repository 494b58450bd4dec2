package replica

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var errSplitOff = errors.New("the wanted keys have been split off")

// Salvage applies the rest of a replica's log to its state, committed or not: a follower hears of a commit
// only after the client has. That state must never take part in its group again. Durable on return.
//
// If the wanted shard is another, s is a copy of its parent, and stops at the split that makes it.
func Salvage(ctx context.Context, node *Node, s *shard.Shard, wanted *kaisov1.ShardDescriptor) error {
	log := node.CommitLog.Group(s.Descriptor().ShardId)
	if log == nil {
		return nil
	}
	if err := settle(ctx, log); err != nil {
		return err
	}
	last, _ := log.LastIndex() // Both are kept in memory.
	if term, _ := log.Term(s.Applied().Index); term != s.Applied().Term {
		last = 0 // The log does not go on from the files.
	}
	for s.Applied().Index < last {
		entries, err := log.Entries(s.Applied().Index+1, last+1, applyBytes)
		for i := 0; err == nil && i < len(entries); i++ {
			err = salvageEntry(node.Host, s, entries[i], wanted)
		}
		if errors.Is(err, store.ErrCorrupt) {
			node.Log.Error("the rest of a replica's log is lost", "shard", s.Descriptor().ShardId, "after", s.Applied().Index, "error", err)
		} else if err != nil && !errors.Is(err, errSplitOff) {
			return err
		}
		if err != nil {
			break
		}
	}
	return s.Flush()
}

func salvageEntry(host Host, s *shard.Shard, entry *raftpb.Entry, wanted *kaisov1.ShardDescriptor) error {
	command, err := decode(entry)
	if err != nil {
		return fmt.Errorf("entry %d of its log %w", entry.GetIndex(), err)
	}
	if next, child := shard.After(s.Descriptor(), command.GetChange()); next != nil {
		if own := next.ShardId == wanted.ShardId; !own && !shard.Holds(next, wanted) {
			return errSplitOff
		} else if own && child != nil {
			start, err := host.CreateChild(s, child)
			if err != nil {
				return err
			}
			defer start(false)
		}
		s.Change(positionOf(entry), next)
		return s.Store()
	}
	for writes := writesOf(entry, command); s.Applied() != writes.Position; {
		if replies, err := s.Apply(writes); err != nil && len(replies) == 0 {
			return err
		}
		if err := s.Store(); err != nil {
			return err
		}
	}
	return nil
}
