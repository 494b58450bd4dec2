package replica

import (
	"bytes"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/shard"
)

// quickest is the voters that answered first, and make a majority with the leader. They are chosen
// anew after each tick. Raft still counts every answer, so a wrong choice costs only time.
type quickest struct {
	ids      []uint64
	complete bool
}

func (q *quickest) reset() { q.ids, q.complete = q.ids[:0], false }

func (q *quickest) excludes(id uint64) bool { return q.complete && !slices.Contains(q.ids, id) }

func (l *loop) enlist(q *quickest, id uint64) {
	if q.complete || slices.Contains(q.ids, id) {
		return
	}
	if member := shard.MemberOn(l.members, l.contacts[id].nodeID); member != nil && !member.Learner {
		q.ids = append(q.ids, id)
		q.complete = len(q.ids) >= len(shard.Voters(l.members))/2
	}
}

// witnesses take the rounds of reads, which the other followers are spared. A wrong choice costs a round one tick.
type witnesses struct {
	quickest
	question []byte // The context of the latest heartbeat.
}

// spares reports whether a heartbeat need not be sent.
func (w *witnesses) spares(m *raftpb.Message) bool {
	w.question = m.Context
	return len(m.Context) > 0 && w.excludes(m.GetTo())
}

func (l *loop) noteWitness(answer *raftpb.Message) {
	if len(answer.Context) > 0 && bytes.Equal(answer.Context, l.witnesses.question) {
		l.enlist(&l.witnesses.quickest, answer.GetFrom())
	}
}

// scribes get each append at once. While writes crowd, the other followers get several together,
// and so sync and answer less often. A wrong choice costs a write the moment that those linger.
type scribes struct {
	quickest
	after uint64 // Only later entries count: those went to all at once.
	brisk bool
}

// With fewer entries in a tick, an append would linger in vain.
const briskEntries = 20

func (s *scribes) resetAfter(index uint64) {
	s.reset()
	s.after, s.brisk = index, index >= s.after+briskEntries
}

func (l *loop) noteScribe(answer *raftpb.Message) {
	if !answer.GetReject() && answer.GetIndex() > l.scribes.after {
		l.enlist(&l.scribes.quickest, answer.GetFrom())
	}
}

// unhurried reports whether a message may wait for the next. A lone writer's never does.
// Nor does any while the group has a change or a handover to make, for which its members must keep up.
func (l *loop) unhurried(m *raftpb.Message) bool {
	crowded := len(l.pending) > 1 || len(l.pending) == 1 && len(l.pending[0].proposals) > 1
	return crowded && l.scribes.brisk && m.GetType() == raftpb.MsgApp && l.scribes.excludes(m.GetTo()) &&
		!l.orderStands() && !l.unwell()
}
