package host

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A replica comes to be in one of three ways: it is founded empty, split off, or received as a snapshot.

func (h *Host) openReplicas() {
	inParallel(slices.Collect(maps.Values(h.table.Load().slots)), func(s slot) {
		if _, release, err := h.claim(s.ShardId); err == nil {
			defer release()
			if s.held() {
				h.start(s.RosterEntry, nil, false)
			}
		}
	})
}

// finishStarting lets moves and compactions go on once the logs are replayed, or sooner, since a replay may need them.
func (h *Host) finishStarting() {
	const patience = 3 * time.Second
	for began := time.Now(); h.ctx.Err() == nil && time.Since(began) < patience && slices.ContainsFunc(h.Running(), (*replica.Replica).Replaying); {
		time.Sleep(10 * time.Millisecond)
	}
	_ = h.storage.SetStarting(false)
}

// awaitsFounding reports whether this node is to start a shard empty. That is safe however late, since
// the empty state is how the shard's log begins, but only once: a replica must not forget its votes.
func (t *table) awaitsFounding(shardID uint64) bool {
	d := t.records[shardID].GetShard()
	return d.GetEpoch() == 1 && shard.MemberOn(d, t.self) != nil && t.slots[shardID].GetReplicaId() == 0 && !t.purged(d.KeyspaceId)
}

func (h *Host) foundShards() {
	t := h.table.Load()
	due := slices.DeleteFunc(slices.Sorted(maps.Keys(t.records)), func(id uint64) bool { return !t.awaitsFounding(id) })
	inParallel(due, func(id uint64) {
		old, release, err := h.claim(id)
		if err != nil {
			return
		}
		defer release()
		if record := t.records[id]; old.GetReplicaId() == 0 && h.ctx.Err() == nil {
			if err := h.found(record, t.assigned[record.Shard.KeyspaceId]); err != nil && fmt.Sprint(old.problem) != err.Error() {
				h.log.Error("cannot found a shard", "shard", id, "error", err)
				h.setSlot(slot{RosterEntry: &kaisov1.RosterEntry{KeyspaceId: record.Shard.KeyspaceId, ShardId: id}, problem: err})
			}
		}
	})
}

func (h *Host) found(record *kaisov1.ShardRecord, keyspace *kaisov1.KeyspaceAssignment) error {
	if err := unsupported(keyspace); err != nil {
		return err
	}
	entry, opened, err := h.create(record.Shard, func(label string) (*store.Instance, error) {
		instance, err := h.storage.OpenOrCreateInstance(label, store.Engine(keyspace.Engine))
		if err != nil {
			return nil, err
		}
		return instance, shard.Found(instance, record.Shard)
	})
	if err == nil {
		h.log.Info("founded a shard", "shard", entry.ShardId, "keyspace", keyspace.Routes.GetName())
		h.start(entry, opened, record.LeaderNodeId == h.self.NodeId)
	}
	return err
}

func unsupported(keyspace *kaisov1.KeyspaceAssignment) error {
	var feature string
	switch partitioning := keyspace.Routes.GetPartitioning(); {
	case !store.Engine(keyspace.Engine).Known():
		feature = fmt.Sprintf("the engine %q", keyspace.Engine)
	case partitioning > kaisov1.Partitioning_PARTITIONING_HASH:
		feature = fmt.Sprintf("partitioning %d", partitioning)
	default:
		return nil
	}
	return fmt.Errorf("this agent does not support %s: run the controller's version of kaiso-agent", feature)
}

// CreateChild serves replica.Host.
func (h *Host) CreateChild(parent *shard.Shard, child *kaisov1.ShardDescriptor) (start func(eager bool), err error) {
	// At a replay the child exists, and may have taken writes or been removed since.
	needless := func(s slot) bool { return s.GetReplicaId() != 0 || shard.MemberOn(child, h.self.NodeId) == nil }
	if known := h.table.Load().slots[child.ShardId]; known.GetReplicaId() != 0 && known.KeyspaceId != child.KeyspaceId {
		return nil, fmt.Errorf("split off shard %d: keyspace %d has used that ID", child.ShardId, known.KeyspaceId)
	} else if needless(known) {
		return func(bool) {}, nil
	}
	old, release, err := h.claim(child.ShardId)
	if err != nil {
		return nil, fmt.Errorf("split off shard %d: %w", child.ShardId, err)
	}
	if needless(old) {
		return func(bool) { release() }, nil
	}
	entry, opened, err := h.create(child, func(label string) (*store.Instance, error) {
		if err := parent.Checkpoint(label); err != nil {
			return nil, err
		}
		instance, err := h.storage.OpenInstance(label)
		if err != nil {
			return nil, err
		}
		return instance, shard.Inherit(instance, child)
	})
	if err != nil {
		release()
		return nil, fmt.Errorf("split off shard %d: %w", child.ShardId, err)
	}
	return func(eager bool) {
		defer release()
		h.start(entry, opened, eager)
	}, nil
}

func (h *Host) acceptSnapshot(offered *kaisov1.ShardDescriptor) (label string, finish func(error) error, err error) {
	old, release, err := h.claim(offered.GetShardId())
	if err != nil {
		return "", nil, err
	}
	if err = h.checkOffer(offered, old); err == nil {
		label, err = h.roster.newLabel(offered)
	}
	if err != nil {
		release()
		return "", nil, err
	}
	return label, func(failure error) error {
		defer release()
		if failure != nil {
			h.drop(label)
			return failure
		}
		return h.install(label, offered.ShardId, old)
	}, nil
}

func (h *Host) checkOffer(offered *kaisov1.ShardDescriptor, old slot) error {
	t, id := h.table.Load(), shard.MemberOn(offered, h.self.NodeId).GetReplicaId()
	switch {
	case id == 0 || id < max(old.GetReplicaId(), t.slots[offered.ShardId].firstReplicaID) || id == old.GetReplicaId() && old.replica == nil:
		return fmt.Errorf("this node cannot be replica %d of the shard: that one has been removed or lost", id)
	case t.purged(offered.KeyspaceId):
		return errors.New("the shard's keyspace has been purged")
	case h.Health().Full:
		return errors.New("this node's tiers are full")
	case t.awaitsFounding(offered.ShardId):
		return errors.New("this node is about to found the shard")
	case !old.held() && slices.ContainsFunc(t.running(), func(r *replica.Replica) bool { return willSplitOff(r, offered) }):
		return errors.New("this node is about to split the shard off")
	}
	return nil
}

// willSplitOff reports whether a replica that is catching up still holds a later shard's keys.
func willSplitOff(r *replica.Replica, later *kaisov1.ShardDescriptor) bool {
	d := r.Descriptor()
	return d.KeyspaceId == later.KeyspaceId && d.Epoch < later.Epoch && shard.SpanOf(d).Contains(later.Start) &&
		r.Leader() != "" && r.Problem() == nil
}

// install replaces the node's replica with a snapshot's instance.
func (h *Host) install(label string, shardID uint64, old slot) error {
	opened, err := h.openShard(label)
	if err != nil {
		h.drop(label)
		return err
	}
	d, index := opened.Descriptor(), opened.Applied().Index
	id := shard.MemberOn(d, h.self.NodeId).GetReplicaId()
	same := id == old.GetReplicaId()
	switch {
	case d.ShardId != shardID || id == 0 || id < old.GetReplicaId() || same && old.replica == nil:
		err = errors.New("the shard has removed this replica since the offer")
	case !same && old.held():
		err = h.remove(old) // The snapshot shows that the shard has.
	case same:
		h.stop(shardID, errStarting)
	}
	outdated := err == nil && same && old.replica.Applied().Index >= index
	if err != nil || outdated {
		opened.Close()
		h.drop(label)
		if outdated {
			h.start(old.RosterEntry, nil, false)
		}
		return err
	}
	entry, err := h.enrol(label, opened, old)
	if err != nil {
		return err
	}
	h.log.Info("installed a snapshot", "shard", shardID, "index", index)
	h.start(entry, opened, false)
	if same {
		h.drop(old.Instance)
	}
	return nil
}
