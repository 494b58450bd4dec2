package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// An entry ends with the write that reaches this size.
	entryBytes = 1 << 20
	// While this many entries are uncommitted, writes gather for the next. That is all the batching there is.
	maxUncommitted = 2
	// Calls wait this long for an election, before their clients are sent to look elsewhere.
	electionPatienceTicks = 3
)

var (
	errNearlyFull    = fmt.Errorf("%w for more values", store.ErrNoSpace)
	errFollowersFull = fmt.Errorf("%w for more values on the shard's other nodes", store.ErrNoSpace)
)

// Proposal is a write on its way through the log.
type Proposal struct {
	// A command without a call only advances the shard's time.
	Command kaisov1.WriteCommand
	// Deadline, unless zero, refuses the command if it has not entered the log by then.
	Deadline time.Time
	// StartBy, unless zero, refuses it as overloaded if its turn comes later.
	StartBy  time.Time
	Priority admission.Priority // Normal or Low.
	// Done is called once: after the command is durable on a majority and applied here, or has
	// failed. It owns the reply but not its error, and must not block.
	Done func(*kaisov1.Reply)
	// Passage, unless nil, is filled in on the way.
	Passage *Passage

	bytes       int
	notUntil    int64 // The least stamp that it needs.
	yieldsUntil int64 // By sinceStart, and 0 unless it has low priority.
}

// batch is the proposals of one entry. Those with a call come first, in the order of its commands.
type batch struct {
	shard.Entry
	proposals []*Proposal
}

type writing struct {
	queue   []*Proposal
	pending []*batch // In the log, and not known to be committed.
	scribes scribes
	stampAt time.Time
	// majorityFull says that a write needs a follower whose tiers are full, as of the last tick.
	majorityFull bool
}

// Propose queues a write. It never blocks, and may call Done before it returns.
func (r *Replica) Propose(p *Proposal) {
	if p.Passage != nil {
		p.Passage.ShardID, p.Passage.Queued = r.shardID, time.Now()
	}
	call := p.Command.Call
	p.bytes = proto.Size(&p.Command) + stepOverhead*len(call.GetBatch().GetWrites())
	var refusal *kaisov1.Error
	if call != nil && r.node.Host.Health().Full && r.Leader() == r.node.ID && !shard.OnlyDeletes(call) {
		refusal = r.unavailable(errNearlyFull)
	} else {
		refusal = r.enqueue(p)
	}
	if refusal != nil {
		p.Done(shard.Failure(refusal))
	}
}

// answer replies to proposals, each with what reply gives for its position.
func (r *Replica) answer(proposals []*Proposal, reply func(int) *kaisov1.Reply) {
	bytes := 0
	for _, p := range proposals {
		bytes += p.held()
	}
	r.mail.answered(len(proposals), bytes, 0)
	r.node.Budget.writes.Add(-bytes)
	for i, p := range proposals {
		p.Done(reply(i))
	}
}

func (r *Replica) refuse(refusal *kaisov1.Error, proposals ...*Proposal) {
	r.answer(proposals, func(int) *kaisov1.Reply { return shard.Failure(refusal) })
}

// abandon answers proposals that are in the log, and whose fate this replica cannot tell.
func (r *Replica) abandon(batches []*batch, cause *kaisov1.Error) {
	cause.Outcome = kaisov1.Outcome_OUTCOME_MAY_HAVE_APPLIED
	for _, b := range batches {
		r.refuse(cause, b.proposals...)
		b.proposals = nil
	}
}

func (l *loop) failWrites(cause *kaisov1.Error) {
	l.refuse(cause, l.queue...)
	l.abandon(l.pending, proto.CloneOf(cause))
	l.queue, l.pending = nil, nil
}

// redirect returns the answer to calls that need the leader, unless they should wait here.
func (l *loop) redirect() *kaisov1.Error {
	if l.role == raft.StateLeader || l.lead == raft.None && (l.sole || l.orphanTicks < electionPatienceTicks) {
		return nil
	}
	return l.notLeader()
}

func (l *loop) proposeWrites() {
	if len(l.queue) == 0 {
		return
	}
	room := l.makeRoom()
	refusal := l.redirect()
	if stall := l.stall.Load(); refusal == nil && stall != nil {
		refusal = l.unavailable(*stall)
	} else if refusal == nil && errors.Is(room, store.ErrNoSpace) {
		refusal = l.unavailable(room)
	}
	if refusal != nil {
		l.refuse(refusal, l.queue...)
		l.queue = nil
	}
	for room == nil && len(l.queue) > 0 && len(l.pending) < maxUncommitted && l.mayPropose() {
		l.proposeBatch(l.takeBatch())
		l.advance()
	}
}

func (l *loop) mayPropose() bool {
	return l.role == raft.StateLeader && l.raft.BasicStatus().LeadTransferee == raft.None
}

func (l *loop) takeBatch() *batch {
	b := &batch{Entry: shard.Entry{Position: shard.Position{Index: l.lastIndex + 1, Term: l.term}, StampMs: l.node.Now().UnixMilli()}}
	b.SessionBytes = l.sessionShare()
	var ticks []*Proposal
	now, taken, backedUp := time.Now(), 0, l.Refusal()
	for bytes := 0; taken < len(l.queue) && bytes < entryBytes; taken++ {
		switch p := l.queue[taken]; {
		case p.Command.Call == nil:
			b.StampMs, ticks = max(b.StampMs, p.notUntil), append(ticks, p)
		case !l.refuseIfLate(p, now) && !l.refuseIfOverdue(p, now) && !l.refuseIfFull(p) && !l.refuseIfBackedUp(p, backedUp) && !l.refuseIfDamaged(p):
			b.proposals, b.Commands = append(b.proposals, p), append(b.Commands, &p.Command)
			bytes += p.bytes
		}
	}
	b.proposals, l.queue = append(b.proposals, ticks...), slices.Delete(l.queue, 0, taken)
	return b
}

// refuseIfDamaged keeps a write that cannot be applied out of a log that no other replica can
// apply for it. A sole voter sends no heartbeats that matter, so it can afford to read here.
func (l *loop) refuseIfDamaged(p *Proposal) bool {
	if !l.sole {
		return false
	}
	err := l.Damage(&p.Command)
	if err != nil {
		l.refuse(shard.ReadError(err), p)
	}
	return err != nil
}

func (l *loop) proposeBatch(b *batch) {
	if len(b.proposals) == 0 {
		return
	}
	data, err := proto.Marshal(&kaisov1.LogCommand{
		FeatureLevel: features.First, StampMs: b.StampMs,
		Kind: &kaisov1.LogCommand_Writes{Writes: &kaisov1.WriteCommands{Commands: b.Commands, SessionBytes: b.SessionBytes}},
	})
	if err == nil {
		err = l.raft.Propose(data)
	}
	if err != nil {
		l.refuse(l.unavailable(err), b.proposals...)
		return
	}
	l.pending, l.stampAt = append(l.pending, b), time.Now()
}

// takeCommitted returns the pending batches that these committed entries hold.
func (l *loop) takeCommitted(entries []*raftpb.Entry) (committed []*batch) {
	for _, entry := range entries {
		if len(l.pending) > 0 && l.pending[0].Position == positionOf(entry) {
			l.pending[0].noteCommitted()
			committed, l.pending = append(committed, l.pending[0]), slices.Delete(l.pending, 0, 1)
		}
	}
	return committed
}

func positionOf(entry *raftpb.Entry) shard.Position {
	return shard.Position{Index: entry.GetIndex(), Term: entry.GetTerm()}
}

func (l *loop) tickWrites() {
	l.majorityFull = l.role == raft.StateLeader && l.needsFullFollower()
	now := time.Now()
	l.queue = slices.DeleteFunc(l.queue, func(p *Proposal) bool { return l.refuseIfLate(p, now) })
	if l.stampAt = cmp.Or(l.stampAt, now); l.serving() && now.Sub(l.stampAt) >= l.node.TickEvery && len(l.queue) == 0 {
		l.stampAt = now
		l.Propose(&Proposal{Done: func(*kaisov1.Reply) {}})
	}
}

// clock lets reads commit a tick.
type clock struct{ r *Replica }

func (c clock) NowMs() int64 { return c.r.node.Now().UnixMilli() }

func (c clock) Tick(ctx context.Context, nowMs int64) error {
	if c.r.TimeMs() >= nowMs {
		return nil
	}
	done := make(chan *kaisov1.Error, 1)
	c.r.Propose(&Proposal{notUntil: nowMs, Done: func(reply *kaisov1.Reply) { done <- reply.GetError() }})
	select {
	case refusal := <-done:
		if refusal == nil {
			return nil
		}
		refusal = proto.CloneOf(refusal)
		refusal.Outcome = kaisov1.Outcome_OUTCOME_NOT_APPLIED // It is a read that failed.
		return shard.Refusal{Reason: refusal}
	case <-ctx.Done():
		return ctx.Err()
	}
}
