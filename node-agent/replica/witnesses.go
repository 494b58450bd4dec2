package replica

import (
	"bytes"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/shard"
)

// witnesses spares the followers that a round of reads does not need. After each tick, whose
// heartbeats go to all, those that answer first and make a majority take the rounds until the next.
// Raft still counts the answers, so a wrong choice only costs a round one tick.
type witnesses struct {
	ids      []uint64
	complete bool
	question []byte // The context of the latest heartbeat.
}

func (w *witnesses) reset() { w.ids, w.complete = w.ids[:0], false }

// spares reports whether a heartbeat need not be sent.
func (w *witnesses) spares(m *raftpb.Message) bool {
	w.question = m.Context
	return w.complete && len(m.Context) > 0 && !slices.Contains(w.ids, m.GetTo())
}

func (l *loop) noteWitness(answer *raftpb.Message) {
	w, from := &l.witnesses, answer.GetFrom()
	if w.complete || len(answer.Context) == 0 || !bytes.Equal(answer.Context, w.question) || slices.Contains(w.ids, from) {
		return
	}
	if member := shard.MemberOn(l.members, l.contacts[from].nodeID); member != nil && !member.Learner {
		w.ids = append(w.ids, from)
		w.complete = len(w.ids) >= len(shard.Voters(l.members))/2
	}
}
