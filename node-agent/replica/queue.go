package replica

import (
	"context"
	"errors"
	"slices"
	"time"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A write is refused once this much is unanswered in the shard. One of low priority is at half as many.
	maxQueuedWrites = 16_384
	maxQueuedBytes  = 64 << 20
	// stepOverhead is about what a write takes in memory, however little on the wire.
	stepOverhead = 256
	// A write of this size has low priority, whoever sends it.
	bulkWriteBytes = 64 << 10
	// A write of low priority lets others pass it for this long, so it cannot starve.
	yieldFor = 500 * time.Millisecond
)

var (
	queueFull = apierror.Overloaded("shard_write_queue",
		"the shard's queue of %d writes or %d MiB is full: send fewer writes at once", maxQueuedWrites, maxQueuedBytes>>20)
	queuedTooLong = apierror.Overloaded("queue_time", "the write queued for half of its time: send fewer at once")
	overflowFull  = apierror.Overloaded("overflow", "the shard's overflow is full, since writes have outrun compaction for too long: write more slowly")
)

func (r *Replica) enqueue(p *Proposal) (refusal *kaisov1.Error) {
	if p.bytes >= bulkWriteBytes {
		p.Priority = admission.Low
	}
	b, pool, mostWrites := &r.mail, r.node.Budget.writes, maxQueuedWrites
	if p.Priority == admission.Low {
		mostWrites, p.yieldsUntil = maxQueuedWrites/2, sinceStart()+int64(yieldFor)
	}
	queued := b.put(func() bool {
		switch {
		case p.Command.Call == nil: // Ticks always get in: reads wait for them, and the readers bound their number.
		case b.writes >= mostWrites || b.writeBytes >= maxQueuedBytes:
			refusal = queueFull
			return false
		case !pool.Affords(b.writeBytes, p.held(), p.Priority):
			return false
		}
		b.writes++
		b.writeBytes += p.held()
		pool.Add(p.held())
		b.mail.proposals = append(b.mail.proposals, p)
		return true
	})
	if queued || refusal != nil {
		return refusal
	}
	if problem := r.status.Load().halted; problem != nil {
		return r.unavailable(problem)
	}
	return apierror.Overloaded("node_write_memory",
		"this shard's share of the node's %s for waiting writes is in use: send fewer at once", size.Bytes(pool.Size()))
}

// held is the memory that a proposal takes until it is answered.
func (p *Proposal) held() int { return p.bytes + stepOverhead }

// queueWrites puts new proposals behind those that wait, except that they pass those that still yield.
func (l *loop) queueWrites(proposals []*Proposal) {
	at := len(l.queue)
	for now := sinceStart(); at > 0 && l.queue[at-1].yieldsUntil > now; {
		at--
	}
	l.queue = append(l.queue, proposals...)
	if tail := l.queue[at:]; slices.ContainsFunc(tail, func(p *Proposal) bool { return p.yieldsUntil != 0 }) {
		slices.SortStableFunc(tail, func(a, b *Proposal) int { return int(a.Priority - b.Priority) })
	}
}

func (l *loop) refuseIfLate(p *Proposal, now time.Time) bool {
	late := !p.Deadline.IsZero() && now.After(p.Deadline)
	if late {
		l.refuse(shard.ReadError(context.DeadlineExceeded), p)
	}
	return late
}

// refuseIfOverdue keeps a long queue from spending all of its work on writes that end too late.
func (l *loop) refuseIfOverdue(p *Proposal, now time.Time) bool {
	overdue := !p.StartBy.IsZero() && now.After(p.StartBy)
	if overdue {
		l.refuse(queuedTooLong, p)
	}
	return overdue
}

// refuseIfFull keeps values from using up the room that full followers need to commit deletes.
func (l *loop) refuseIfFull(p *Proposal) bool {
	full := l.majorityFull && !shard.OnlyDeletes(p.Command.Call)
	if full {
		l.refuse(l.unavailable(errFollowersFull), p)
	}
	return full
}

// refuseIfBackedUp takes the engine's refusal. A full fast tier still takes deletes, which make room in it.
func (l *loop) refuseIfBackedUp(p *Proposal, cause error) bool {
	switch {
	case errors.Is(cause, store.ErrBusy):
		l.refuse(overflowFull, p)
	case errors.Is(cause, store.ErrNoSpace) && !shard.OnlyDeletes(p.Command.Call):
		l.refuse(apierror.New(kaisov1.ErrorCode_ERROR_CODE_NO_SPACE,
			"%v; writes resume once there is room: delete keys, or raise the tier's capacity", cause), p)
	default:
		return false
	}
	return true
}

func (l *loop) needsFullFollower() bool {
	voters, roomy, full := shard.Voters(l.members), 0, 0
	for _, voter := range voters {
		if state := l.node.Peers.State(voter.NodeId); state.Full {
			full++
		} else if state.Up || voter.ReplicaId == l.id {
			roomy++
		}
	}
	return full > 0 && roomy <= len(voters)/2
}
