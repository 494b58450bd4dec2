package replica

import (
	"errors"
	"time"

	"go.etcd.io/raft/v3"

	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
)

// Snapshots travel beside Raft. They hold only committed state, so any replica may send one, and
// the receiver's host starts the replica anew on it.
const (
	// A voter that is absent has most likely yet to found the shard, or to apply the split that makes it.
	absentPatience = 2 * time.Second
	snapshotRetry  = time.Second
)

// copying is the state of the snapshots for one member.
type copying struct {
	absentSince time.Time
	sending     bool
	from        uint64 // The snapshot on its way holds at least this index.
	notBefore   time.Time
}

// fillAbsent answers a node that has no such replica. It cannot vote before it has one, so a
// candidate fills it too. A removed replica does the same for a candidate that has forgotten the
// removal, and may never win without the vote of one whose log is longer.
func (l *loop) fillAbsent(id uint64) {
	c := l.contacts[id]
	member := shard.MemberOn(l.members, c.nodeID)
	if c.absentSince.IsZero() {
		c.absentSince = time.Now()
	}
	if member.GetReplicaId() == id && (member.Learner || time.Since(c.absentSince) >= absentPatience) {
		l.sendSnapshot(id, l.appliedTo.Index)
	}
}

func (l *loop) sendSnapshot(id, index uint64) {
	c, d := l.contacts[id], l.members
	if c.sending {
		return
	}
	if time.Now().Before(c.notBefore) {
		l.raft.ReportSnapshot(id, raft.SnapshotFailure)
		return
	}
	if c.sending, c.from = true, index; l.role == raft.StateLeader {
		c.from = max(min(index, l.progressOf(id).Next-1), 1) // Raft will go on from there.
	}
	l.holdLog()
	nodeID := c.nodeID
	l.workers.Go(func() {
		err := l.Export(func(export func() (*store.Export, error)) error {
			return l.node.Peers.SendSnapshot(l.ctx, nodeID, d, export)
		})
		outcome := raft.SnapshotFinish
		if err != nil {
			outcome = raft.SnapshotFailure
			l.logger.Info("could not send a snapshot", "to", nodeID, "error", err)
		} else {
			l.logger.Info("sent a snapshot", "to", nodeID)
		}
		l.mail.post(func(l *loop) {
			c.copying = copying{notBefore: time.Now().Add(snapshotRetry)}
			if errors.Is(err, store.ErrCorrupt) && !l.resigning {
				// It goes on voting, since the shard may have no majority without it.
				l.logger.Error("the replica's files are damaged, so it leaves the leadership to others", "error", err)
				l.resigning = true
			}
			l.holdLog()
			l.rouse()
			l.raft.ReportSnapshot(id, outcome)
		})
	})
}

func (l *loop) holdLog() {
	var hold uint64
	for _, c := range l.contacts {
		if c.sending && (hold == 0 || c.from < hold) {
			hold = c.from
		}
	}
	l.hold.Store(hold)
}
