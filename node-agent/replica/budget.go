package replica

import (
	"cmp"
	"sync/atomic"

	"kaiso.dev/kaiso/internal/admission"
)

const (
	defaultWriteBytes, defaultSessionBytes = 64 << 20, 32 << 20
	// floorBytes of writes may wait for a shard whatever waits for the others.
	floorBytes = 32 << 10
)

// Budget is the memory that a node's replicas share.
type Budget struct {
	writes *admission.Pool // Those that are unanswered.

	sessionLimit       int64
	sessions, replicas atomic.Int64
}

// NewBudget takes the default for a size of 0.
func NewBudget(writeBytes, sessionBytes int) *Budget {
	return &Budget{
		writes:       admission.NewPool(cmp.Or(writeBytes, defaultWriteBytes), floorBytes),
		sessionLimit: int64(cmp.Or(sessionBytes, defaultSessionBytes)),
	}
}

// countSessions is for the applier.
func (r *Replica) countSessions(bytes int64) {
	if last := r.sessionBytes.Swap(bytes); last != bytes {
		r.node.Budget.sessions.Add(bytes - last)
	}
}

// sessionShare is what the shard must cut its sessions to, or 0. Sessions decide replies, so a
// replica cannot forget one by itself: its leader says so in the log.
func (r *Replica) sessionShare() uint64 {
	b := r.node.Budget
	if share := b.sessionLimit / max(b.replicas.Load(), 1); b.sessions.Load() > b.sessionLimit && r.sessionBytes.Load() > share {
		return uint64(max(share, 1))
	}
	return 0
}
