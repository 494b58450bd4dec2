package replica

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// loop is the state that only the replica's loop touches.
type loop struct {
	*Replica
	raft  *raft.RawNode
	timer *time.Timer

	// As of the last Ready.
	role                    raft.StateType
	lead                    uint64
	term, commit, lastIndex uint64

	members     *kaisov1.ShardDescriptor // As Raft knows them.
	sole        bool
	contacts    map[uint64]*contact // By replica ID.
	lagging     []uint64
	appliedTo   shard.Position
	unapplied   []applyJob // Committed, and not yet with the applier.
	halted      error
	ticks       int // While awake.
	eagerTicks  int
	orphanTicks int // Without a leader.

	writing
	reading
	directing
	sleeping
}

// contact is what a replica knows of another.
type contact struct {
	nodeID     string
	answeredAt time.Time
	missed     int // Ticks since it last sent anything.
	// offeredCommit is that of the last append that Raft made for it.
	offeredCommit uint64
	copying
}

func newLoop(r *Replica, raw *raft.RawNode, eager bool) *loop {
	state := raw.BasicStatus()
	l := &loop{
		Replica: r, raft: raw, contacts: map[uint64]*contact{}, appliedTo: r.Applied(),
		term: state.GetTerm(), commit: state.GetCommit(), reading: reading{lastRound: rand.Uint64()},
		// Out of step with other nodes, so that two seldom stand for election at once.
		timer: time.NewTimer(rand.N(tickLength)),
	}
	l.lastIndex, _ = r.log.LastIndex() // It is kept in memory.
	l.setMembers(r.Descriptor())
	if eager {
		l.eagerTicks = 3 * electionTicks
	}
	return l
}

func (l *loop) run() {
	defer l.timer.Stop()
	defer close(l.applies)
	err := l.serve()
	if !errors.Is(err, errStopped) {
		l.logger.Error("the replica has stopped", "error", err)
	}
	l.halted = err
	// A sole voter's state holds every acknowledged write, so it may go on serving reads.
	last := l.status.Load()
	readable := last.serving && last.sole && !errors.Is(err, errStopped)
	l.status.Store(&status{term: l.term, serving: readable, sole: readable, halted: err})
	l.node.Host.Notify()
	l.wakeFollowers()
	left := l.mail.close()
	l.queue, l.gathering.readers = append(l.queue, left.proposals...), append(l.gathering.readers, left.readers...)
	for _, job := range l.unapplied {
		l.abandon(job.batches, l.unavailable(err))
	}
	l.failWrites(l.unavailable(err))
	l.failReads(l.unavailable(err))
}

func (l *loop) serve() (err error) {
	defer catch(&err)
	l.campaignIfEager()
	for batch := (mail{}); l.halted == nil; {
		// Raft is brought up to date first, since proposing needs to know the last index.
		l.advance()
		l.proposeWrites()
		l.serveReads()
		l.advance()
		select {
		case <-l.mail.wake:
		case <-l.timer.C:
			l.tick()
		case <-l.ctx.Done():
			return errStopped
		}
		batch = l.mail.swap(batch)
		l.take(batch)
	}
	return l.halted
}

func (l *loop) take(m mail) {
	for _, response := range m.stored {
		l.send(response)
	}
	for _, message := range m.inbound {
		l.receive(message)
	}
	l.advance()
	for _, task := range m.tasks {
		task(l)
	}
	if len(m.proposals)+len(m.readers) > 0 {
		l.rouse()
		l.queueWrites(m.proposals)
		l.gathering.readers = append(l.gathering.readers, m.readers...)
	}
}

func (l *loop) tick() {
	l.asleep = false
	l.timer.Reset(tickLength)
	l.ticks++
	if l.orphanTicks++; l.lead != raft.None {
		l.orphanTicks, l.eagerTicks = 0, 0
	}
	for _, c := range l.contacts {
		c.missed++
	}
	l.witnesses.reset()
	l.scribes.resetAfter(l.lastIndex)
	l.raft.Tick()
	l.eagerTicks--
	l.campaignIfEager()
	l.advance()
	l.tickWrites()
	l.tickReads()
	l.direct()
	l.noteLagging()
	l.noteProgress()
	l.sleepIfIdle()
}

// campaignIfEager asks again at each tick, since the other members may not exist yet. A sole voter
// first applies what it can, or until Raft's own timeout: it could not serve before, and Raft would read those entries again.
func (l *loop) campaignIfEager() {
	if (l.sole && l.appliedTo.Index >= l.commit || l.eagerTicks > 0) && l.lead == raft.None && l.role != raft.StateCandidate {
		_ = l.raft.Campaign() // Raft declines what it may not do.
	}
}

// advance carries out all that Raft wants done.
func (l *loop) advance() {
	for l.raft.HasReady() {
		ready := l.raft.Ready()
		lead, term := l.lead, l.term
		if !raft.IsEmptyHardState(ready.HardState) {
			l.term, l.commit = ready.GetTerm(), ready.GetCommit()
		}
		if ready.SoftState != nil {
			l.role, l.lead = ready.RaftState, ready.Lead
		}
		if n := len(ready.Entries); n > 0 {
			l.lastIndex = ready.Entries[n-1].GetIndex()
		}
		for _, state := range ready.ReadStates {
			l.confirmRound(state)
		}
		l.dispatch(ready)
		if l.lead != lead || l.term != term {
			l.changeLeader()
		}
	}
	l.feedApplier()
}

func (l *loop) changeLeader() {
	if l.role == raft.StateLeader {
		l.logger.Info("leading", "term", l.term)
	}
	for _, c := range l.contacts {
		c.missed = 0
	}
	l.lagging, l.changeIndex = nil, 0
	l.publish()
	l.abandon(l.pending, l.notLeader())
	l.pending = nil
	l.restartRound()
}

func (l *loop) setMembers(d *kaisov1.ShardDescriptor) {
	voters := shard.Voters(d)
	l.members, l.sole = d, len(voters) == 1 && voters[0].ReplicaId == l.id
	l.log.SetAlone(len(d.Members) == 1)
	for _, member := range d.Members {
		if l.contacts[member.ReplicaId] == nil && member.ReplicaId != l.id {
			l.contacts[member.ReplicaId] = &contact{nodeID: member.NodeId}
		}
	}
}

func (l *loop) isMember() bool { return shard.MemberOn(l.members, l.node.ID).GetReplicaId() == l.id }

// serving reports whether this replica leads, and has applied all that earlier leaders committed.
func (l *loop) serving() bool { return l.role == raft.StateLeader && l.appliedTo.Term == l.term }

// unwell reports whether another replica had better lead.
func (l *loop) unwell() bool {
	return l.resigning || l.stall.Load() != nil || l.node.Host.Health().Problem != ""
}

func (l *loop) publish() {
	next := status{term: l.term, serving: l.serving(), sole: l.sole, lagging: l.lagging}
	if l.role == raft.StateLeader {
		next.leader = l.node.ID
	} else if leader := l.contacts[l.lead]; leader != nil {
		next.leader = leader.nodeID
	}
	last := l.status.Load()
	if next.term != last.term || next.leader != last.leader || next.serving != last.serving || next.sole != last.sole ||
		!slices.Equal(next.lagging, last.lagging) {
		l.status.Store(new(next))
		l.node.Host.Notify()
	}
}
