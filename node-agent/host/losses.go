package host

import (
	"errors"
	"fmt"
	"slices"

	"kaiso.dev/kaiso/node-agent/store"
)

var errDeviceFailed = fmt.Errorf("its device has failed, so it is %w", store.ErrCorrupt)

// noteLosses stops the replicas on failed devices, and reports them lost. It deletes nothing, their logs included:
// only their shards' removal of them does. So one that has not been replaced when an operator takes its device
// back has forgotten no vote, and starts again.
func (h *Host) noteLosses() {
	labels, err := h.storage.LostInstances()
	if err != nil {
		h.log.Warn("cannot list the replicas on failed devices", "error", err)
		return
	}
	for _, s := range h.table.Load().slots {
		if lost := slices.Contains(labels, s.GetInstance()); lost != errors.Is(s.problem, errDeviceFailed) && h.ctx.Err() == nil {
			h.setLost(s, lost)
		}
	}
}

func (h *Host) setLost(seen slot, lost bool) {
	s, release, err := h.claim(seen.ShardId)
	if err != nil {
		return
	}
	defer release()
	switch {
	case s.RosterEntry != seen.RosterEntry:
	case lost:
		h.log.Error("a replica is lost with its device", "shard", s.ShardId, "replica", s.ReplicaId)
		h.stop(s.ShardId, errDeviceFailed)
		h.setSlot(slot{RosterEntry: s.RosterEntry, problem: errDeviceFailed})
	default:
		h.start(s.RosterEntry, nil, false)
	}
}
