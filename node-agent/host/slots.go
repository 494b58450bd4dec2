package host

import (
	"errors"
	"fmt"
	"time"

	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var (
	errStarting = errors.New("it is starting")
	errStopping = errors.New("it is stopping")
)

// slot is this node's part in one shard. The zero value says that it has never had any.
type slot struct {
	*kaisov1.RosterEntry
	replica *replica.Replica
	problem error // Why there is no replica.
	since   time.Time
	// firstReplicaID is set only in a table. Lower replicas of the shard were given up.
	firstReplicaID uint64
}

// held reports whether the node has a replica, running or not.
func (s slot) held() bool { return s.GetInstance() != "" }

func (s slot) report() *kaisov1.ShardReport {
	if s.replica != nil {
		return s.replica.Report()
	}
	if s.problem == nil || !s.held() && s.ReplicaId != 0 {
		return nil
	}
	return &kaisov1.ShardReport{
		Shard: &kaisov1.ShardDescriptor{KeyspaceId: s.KeyspaceId, ShardId: s.ShardId}, ReplicaId: s.ReplicaId,
		Problem: s.problem.Error(), Lost: s.held() && errors.Is(s.problem, store.ErrCorrupt),
	}
}

// claim gives the caller alone the right to change a shard's slot, until it calls release.
func (h *Host) claim(shardID uint64) (s slot, release func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.claimed[shardID] {
		return slot{}, nil, replica.ErrHostBusy
	}
	h.claimed[shardID] = true
	return h.slots[shardID], func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.claimed, shardID)
	}, nil
}

// The methods below need the shard's claim.

func (h *Host) setSlot(s slot) {
	s.since = time.Now()
	h.change(func() { h.slots[s.ShardId] = s })
	h.Notify()
}

func (h *Host) openShard(label string) (*shard.Shard, error) {
	instance, err := h.storage.OpenInstance(label)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("its instance %s is gone, so it is %w", label, store.ErrCorrupt)
	} else if err != nil {
		return nil, fmt.Errorf("open the instance %s: %w", label, err)
	}
	return shard.Open(instance)
}

// start runs the replica that an entry names, on its shard if that is open already.
func (h *Host) start(entry *kaisov1.RosterEntry, opened *shard.Shard, eager bool) {
	s := slot{RosterEntry: entry}
	if opened == nil {
		opened, s.problem = h.openShard(entry.Instance)
	}
	if s.problem == nil {
		s.replica, s.problem = replica.Start(h.ctx, &h.node, opened, entry.ReplicaId, eager)
	}
	if s.problem != nil && h.ctx.Err() == nil {
		h.log.Error("a replica cannot start", "shard", entry.ShardId, "error", s.problem)
	}
	h.setSlot(s)
}

func (h *Host) stop(shardID uint64, why error) {
	if s := h.table.Load().slots[shardID]; s.replica != nil {
		h.setSlot(slot{RosterEntry: s.RosterEntry, problem: why})
		s.replica.Stop()
	}
}

// enrol makes a whole instance this node's replica of its shard, durably. It leaves the shard
// open, or else closes it.
func (h *Host) enrol(label string, opened *shard.Shard, old slot) (*kaisov1.RosterEntry, error) {
	d := opened.Descriptor()
	entry := &kaisov1.RosterEntry{
		KeyspaceId: d.KeyspaceId, ShardId: d.ShardId, ReplicaId: shard.MemberOn(d, h.self.NodeId).GetReplicaId(), Instance: label,
	}
	// The same replica keeps its log, and so its votes.
	if entry.ReplicaId != old.GetReplicaId() {
		if err := replica.BeginLog(h.node.CommitLog, opened); err != nil {
			opened.Close()
			h.drop(label)
			return nil, err
		}
	}
	if err := h.roster.put(entry); err != nil {
		opened.Close() // The roster may name the instance all the same, so it stays.
		return nil, err
	}
	return entry, nil
}

// create makes a replica of a shard that this node has never had. fill gives its instance its state.
func (h *Host) create(d *kaisov1.ShardDescriptor, fill func(label string) (*store.Instance, error)) (*kaisov1.RosterEntry, *shard.Shard, error) {
	label, err := h.roster.newLabel(d)
	if err != nil {
		return nil, nil, err
	}
	instance, err := fill(label)
	var opened *shard.Shard
	if err == nil {
		opened, err = shard.Open(instance)
	} else if instance != nil {
		instance.Close()
	}
	if err != nil {
		h.drop(label)
		return nil, nil, err
	}
	entry, err := h.enrol(label, opened, slot{})
	return entry, opened, err
}

// remove deletes a replica, and remembers its ID, so that it cannot come back under that.
func (h *Host) remove(s slot) error {
	h.stop(s.ShardId, errStopping)
	tombstone := &kaisov1.RosterEntry{KeyspaceId: s.KeyspaceId, ShardId: s.ShardId, ReplicaId: s.ReplicaId}
	if err := h.roster.put(tombstone); err != nil {
		return err
	}
	h.setSlot(slot{RosterEntry: tombstone})
	h.drop(s.Instance)
	h.log.Info("removed a replica", "shard", s.ShardId, "replica", s.ReplicaId)
	return h.node.CommitLog.Remove(s.ShardId)
}

func (h *Host) drop(label string) {
	if err := h.storage.DropInstance(label); err != nil && !errors.Is(err, store.ErrNotFound) {
		h.log.Warn("could not drop an instance: the next start will", "instance", label, "error", err)
	}
}
