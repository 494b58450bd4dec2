package replica

import (
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// Passage is when a proposal passed each step. A time is zero if it never got there.
// It may be read once the proposal is done.
type Passage struct {
	ShardID, Index    uint64
	Queued, Committed time.Time
}

func (b *batch) noteCommitted() {
	for _, p := range b.proposals {
		if p.Passage != nil {
			p.Passage.Index, p.Passage.Committed = b.Index, time.Now()
		}
	}
}

// progress is the group's, as of the loop's last tick.
type progress struct {
	committed, unreplicated atomic.Uint64
}

// Lag returns how many committed entries the slowest follower lacks, if this replica leads,
// and how many this one has yet to apply.
func (r *Replica) Lag() (unreplicated, unapplied uint64) {
	committed := r.progress.committed.Load()
	if r.Leads() {
		unreplicated = r.progress.unreplicated.Load()
	}
	return unreplicated, committed - min(committed, r.applied.Load())
}

// Leads reports whether the replica serves as its shard's leader.
func (r *Replica) Leads() bool { return r.status.Load().serving }

func (l *loop) noteProgress() {
	least := l.commit
	if l.role == raft.StateLeader {
		l.raft.WithProgress(func(id uint64, _ raft.ProgressType, follower tracker.Progress) {
			// A leader knows nothing of a follower that has not answered it.
			if id != l.id && follower.Match != 0 {
				least = min(least, follower.Match)
			}
		})
	}
	l.progress.committed.Store(l.commit)
	l.progress.unreplicated.Store(l.commit - least)
}
