package host

import (
	"errors"
	"fmt"
	"time"

	"kaiso.dev/kaiso/internal/beat"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
)

const (
	healthEvery = 100 * time.Millisecond
	upkeepEvery = time.Second
	// reopenEvery is the least time between two tries of a replica that a device has failed.
	reopenEvery = 3 * time.Second
)

// Health is the storage's, as of a moment ago. A failed commit log counts as a problem.
func (h *Host) Health() store.Health { return *h.health.Load() }

// Sickness says why the node should lead no shard, or is empty.
func (h *Host) Sickness() string { return h.Health().Problem }

func (h *Host) every(period time.Duration, work func()) {
	for {
		select {
		case <-time.After(beat.Next(period)):
			work()
		case <-h.ctx.Done():
			return
		}
	}
}

// watchHealth has a goroutine of its own, since upkeep may hang with a device.
func (h *Host) watchHealth() {
	h.every(healthEvery, func() {
		health := h.storage.Health()
		if err := h.node.CommitLog.Failure(); err != nil {
			health.Problem = fmt.Sprintf("%v: %v", replica.ErrLogFailed, err)
		}
		if last := h.health.Swap(&health); (last.Problem == "") == (health.Problem == "") {
			return
		}
		if health.Problem == "" {
			h.log.Info("the node is well again")
		} else {
			h.log.Error("the node is sick, and hands its leaderships on", "cause", health.Problem)
		}
		h.Notify()
		for _, r := range h.Running() {
			r.Wake()
		}
	})
}

func (h *Host) keepUp() {
	h.every(upkeepEvery, func() {
		h.foundShards()
		h.noteLosses()
		h.recoverShards()
		t := h.table.Load()
		for id, s := range t.slots {
			if s.replica != nil {
				s.replica.Survey(t.assigned[s.KeyspaceId])
				if scrubID := t.records[id].GetScrubId(); scrubID != 0 {
					s.replica.Scrub(scrubID)
				}
			}
			if s.held() && h.ctx.Err() == nil && (t.ousts(s) || h.needsReopening(s)) {
				h.tend(id)
			}
		}
	})
}

// ousts reports whether the assignment proves that a replica is no longer wanted.
func (t *table) ousts(s slot) bool {
	d := t.records[s.ShardId].GetShard()
	removed := d.GetKeyspaceId() == s.KeyspaceId && d.GetLastReplicaId() >= s.ReplicaId && shard.MemberOn(d, t.self).GetReplicaId() != s.ReplicaId
	return removed || t.purged(s.KeyspaceId)
}

// needsReopening is for a replica whose engine takes no more writes. Its log holds all that the engine loses.
func (h *Host) needsReopening(s slot) bool {
	// Sickness shows this only a moment later. The replica could not start again, and would no longer serve reads.
	if h.node.CommitLog.Failure() != nil {
		return false
	}
	if h.Sickness() != "" || time.Since(s.since) < reopenEvery || h.table.Load().slots[s.ShardId].givenUp() {
		return false
	}
	if s.replica == nil {
		return !errors.Is(s.problem, store.ErrCorrupt)
	}
	return errors.Is(s.replica.Problem(), store.ErrIO)
}

func (h *Host) tend(shardID uint64) {
	s, release, err := h.claim(shardID)
	if err != nil {
		return
	}
	defer release()
	switch {
	case !s.held():
	case h.table.Load().ousts(s):
		if err := h.remove(s); err != nil {
			h.log.Error("cannot remove a replica", "shard", shardID, "error", err)
		}
	case h.needsReopening(s):
		h.stop(shardID, errStarting)
		h.start(s.RosterEntry, nil, false)
	}
}
