package host

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A recovery gives a shard a new group, with higher replica IDs. Any node that knows of it stops hearing
// and routing to its old replica, and tells the old replicas that call it.

var (
	errRecovering = errors.New("the shard is being recovered from it")
	errNoSurvivor = errors.New("this node has no running replica with all of the shard's keys")
	errGivenUp    = errors.New("the shard was recovered without it")
)

// givenUp reports whether the replica belongs to a group that a recovery has replaced.
func (s slot) givenUp() bool { return s.held() && s.ReplicaId < s.firstReplicaID }

// noteRecoveries tells each slot where its shard's present group begins.
func (t *table) noteRecoveries(told map[uint64]uint64) {
	for id, s := range t.slots {
		record := t.records[id]
		s.firstReplicaID = max(told[id], record.GetShard().GetFirstReplicaId(), record.GetOrder().GetRecovery().GetShard().GetFirstReplicaId())
		if s.replica != nil {
			s.firstReplicaID = max(s.firstReplicaID, s.replica.Descriptor().FirstReplicaId)
		}
		if s.firstReplicaID != 0 {
			t.slots[id] = s
		}
	}
}

// awaitsRecovery returns the recovery that this node is to carry out, or nil.
func (t *table) awaitsRecovery(shardID uint64) *kaisov1.Recovery {
	recovery := t.records[shardID].GetOrder().GetRecovery()
	id, s := shard.MemberOn(recovery.GetShard(), t.self).GetReplicaId(), t.slots[shardID]
	if id <= s.GetReplicaId() || id < s.firstReplicaID || t.purged(recovery.Shard.KeyspaceId) {
		return nil
	}
	return recovery
}

func (h *Host) recoverShards() {
	t := h.table.Load()
	var due []uint64
	for id := range t.records {
		if s := t.slots[id]; t.awaitsRecovery(id) != nil && (s.replica != nil || time.Since(s.since) >= reopenEvery) {
			due = append(due, id)
		}
	}
	inParallel(due, func(id uint64) {
		old, release, err := h.claim(id)
		if err != nil {
			return
		}
		defer release()
		recovery := h.table.Load().awaitsRecovery(id)
		if recovery == nil || h.ctx.Err() != nil {
			return
		}
		if err := h.recoverShard(recovery, old); err != nil {
			h.log.Error("cannot recover a shard", "shard", id, "error", err)
			if old.RosterEntry == nil {
				old.RosterEntry = &kaisov1.RosterEntry{KeyspaceId: recovery.Shard.KeyspaceId, ShardId: id}
			}
			h.setSlot(slot{RosterEntry: old.RosterEntry, problem: fmt.Errorf("the recovery failed: %w", err)})
		}
	})
}

// recoverShard leaves the old replica's files alone until the roster names the new one, so it can be repeated.
func (h *Host) recoverShard(recovery *kaisov1.Recovery, old slot) error {
	h.stop(recovery.Shard.ShardId, errRecovering)
	d := proto.CloneOf(recovery.Shard)
	entry, opened, err := h.create(d, func(label string) (*store.Instance, error) {
		open := func(label string) (*store.Instance, error) {
			return h.storage.OpenOrCreateInstance(label, store.Engine(h.table.Load().assigned[d.KeyspaceId].GetEngine()))
		}
		if !recovery.Empty {
			if err := h.copySurvivor(d, old, label); err != nil {
				return nil, err
			}
			open = h.storage.OpenInstance
		}
		instance, err := open(label)
		if err != nil {
			return nil, err
		}
		return instance, shard.Revive(instance, d, recovery.Empty, h.node.Now().UnixMilli())
	})
	if err != nil {
		return err
	}
	h.log.Warn("recovered a shard, as its only replica", "shard", d.ShardId, "empty", recovery.Empty)
	h.start(entry, opened, true)
	if old.held() {
		h.drop(old.Instance)
	}
	return nil
}

// copySurvivor makes a checkpoint of the node's replica, with all of its log applied. It narrows d if the
// replica has split since the controller last heard.
func (h *Host) copySurvivor(d *kaisov1.ShardDescriptor, old slot, label string) error {
	if !old.held() {
		return h.copyParent(d, label)
	}
	survivor, err := h.openShard(old.Instance)
	if err != nil {
		return err
	}
	defer survivor.Close()
	if err := replica.Salvage(h.ctx, &h.node, survivor, d); err != nil {
		return err
	}
	d.End = shard.SpanOf(d).Intersect(shard.SpanOf(survivor.Descriptor())).End
	return survivor.Checkpoint(label)
}

// copyParent is copySurvivor for a node that missed the split which made the shard. The parent runs on.
func (h *Host) copyParent(d *kaisov1.ShardDescriptor, label string) error {
	replicas := h.Running()
	at := slices.IndexFunc(replicas, func(r *replica.Replica) bool { return shard.Holds(r.Descriptor(), d) })
	if at < 0 {
		return errNoSurvivor
	}
	if err := replicas[at].Checkpoint(label); err != nil {
		return err
	}
	copied, err := h.openShard(label)
	if err != nil {
		return err
	}
	defer copied.Close()
	if !shard.Holds(copied.Descriptor(), d) { // It has split just now.
		return errNoSurvivor
	}
	return replica.Salvage(h.ctx, &h.node, copied, d)
}
