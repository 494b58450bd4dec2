package host

import (
	"errors"
	"fmt"

	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// openLog gives up a damaged commit log, and with it every replica, if others can rebuild them all.
func (h *Host) openLog(maxBytes uint64) (*raftlog.Log, error) {
	options := raftlog.Options{MaxBytes: maxBytes, Log: h.log, Pinned: func(shardID, index uint64) {
		if r := h.table.Load().slots[shardID].replica; r != nil {
			r.Unpin(index)
		}
	}}
	log, err := raftlog.Open(h.storage, options)
	if errors.Is(err, store.ErrCorrupt) {
		if needed := h.indispensable(); needed != 0 {
			return nil, fmt.Errorf("the commit log is damaged, and shard %d has no majority without this node: restore the log's files: %w", needed, err)
		}
		h.log.Error("the commit log is damaged, so this node's replicas are lost: the controller will rebuild them", "error", err)
		if err = raftlog.Discard(h.storage); err == nil {
			log, err = raftlog.Open(h.storage, options)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the commit log: %w", err)
	}
	for _, shardID := range log.Groups() {
		if h.slots[shardID].held() {
			continue
		}
		if err := log.Remove(shardID); err != nil {
			log.Close()
			return nil, fmt.Errorf("drop the unfinished log of shard %d: %w", shardID, err)
		}
	}
	return log, nil
}

// indispensable returns a shard that could not replace this node's replica, or 0.
// Either of the assignment and the replica's own files may have the later descriptor.
func (h *Host) indispensable() uint64 {
	t := h.table.Load()
	needsThisNode := func(d *kaisov1.ShardDescriptor) bool {
		self := shard.MemberOn(d, t.self)
		return self != nil && !self.Learner && len(shard.Voters(d)) < 3
	}
	for id, s := range t.slots {
		if !s.held() || t.purged(s.KeyspaceId) {
			continue
		}
		assigned, own := t.records[id].GetShard(), (*kaisov1.ShardDescriptor)(nil)
		if opened, err := h.openShard(s.Instance); err == nil {
			own = opened.Descriptor()
			opened.Close()
		}
		if assigned == nil && own == nil || needsThisNode(assigned) || needsThisNode(own) {
			return id
		}
	}
	return 0
}
