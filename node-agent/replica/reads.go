package replica

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A read is refused once this much waits for the shard's leader to be confirmed.
	maxWaitingReadBytes = 64 << 20
	readerOverhead      = 256
	// A round fails after this long. By then a leader without a majority has stepped down.
	readPatienceTicks = 2*electionTicks + 5
)

// Linearizable is the staleness of a read that must see every acknowledged write.
const Linearizable time.Duration = 0

var (
	errNotConfirmed = errors.New("it could not confirm in time that it is up to date")
	processStart    = time.Now()
)

// sinceStart is monotonic, so that staleness depends on no clock's setting.
func sinceStart() int64 { return int64(time.Since(processStart)) }

type reader struct {
	stale bool
	bytes int
	done  func(*kaisov1.Error)
}

// round is the readers that share one ReadIndex, which begins after all of them have arrived.
type round struct {
	readers []reader
	ticks   int
	began   int64  // By sinceStart.
	index   uint64 // To be applied before they read.
}

type reading struct {
	gathering, asked round
	confirmed        []round
	witnesses        witnesses
	lastRound        uint64 // It starts at random, so that a late answer cannot pass for a new one.
}

// Readable reports whether a read of this staleness may go ahead at once.
func (r *Replica) Readable(staleness time.Duration) bool {
	if s := r.status.Load(); s.serving && s.sole {
		return true
	}
	if staleness == Linearizable {
		return false
	}
	freshAt := r.freshAt.Load()
	return freshAt != 0 && sinceStart()-freshAt <= int64(staleness)
}

// WhenReadable calls done once: with nil when reads of this staleness, which have arrived by now, may
// go ahead. They hold `bytes` of memory meanwhile. It never blocks, and neither may done.
func (r *Replica) WhenReadable(staleness time.Duration, bytes int, done func(*kaisov1.Error)) {
	b, full := &r.mail, false
	queued := b.put(func() bool {
		if full = b.readBytes >= maxWaitingReadBytes; !full {
			b.readBytes += bytes + readerOverhead
			b.mail.readers = append(b.mail.readers, reader{staleness != Linearizable, bytes + readerOverhead, done})
		}
		return !full
	})
	if full {
		done(apierror.Overloaded("shard_read_queue", "%d MiB of reads already wait for this shard: send fewer at once", maxWaitingReadBytes>>20))
	} else if !queued {
		done(r.unavailable(r.Problem()))
	}
}

// AwaitReadable is the blocking form of WhenReadable.
func (r *Replica) AwaitReadable(ctx context.Context, staleness time.Duration) *kaisov1.Error {
	if r.Readable(staleness) {
		return nil
	}
	done := make(chan *kaisov1.Error, 1)
	r.WhenReadable(staleness, 0, func(refusal *kaisov1.Error) { done <- refusal })
	select {
	case refusal := <-done:
		return refusal
	case <-ctx.Done():
		return shard.ReadError(ctx.Err())
	}
}

func (l *loop) finish(readers []reader, refusal *kaisov1.Error) {
	bytes := 0
	for _, r := range readers {
		bytes += r.bytes
	}
	l.mail.answered(0, 0, bytes)
	for _, r := range readers {
		r.done(refusal)
	}
}

func (l *loop) serveReads() {
	l.releaseRounds()
	if len(l.gathering.readers) == 0 {
		return
	}
	asksLeader := l.role == raft.StateFollower && l.lead != raft.None && l.isVoter()
	if refusal := l.redirect(); refusal != nil {
		l.gathering.readers = slices.DeleteFunc(l.gathering.readers, func(r reader) bool {
			sentAway := !r.stale || !asksLeader
			if sentAway {
				l.finish([]reader{r}, refusal)
			}
			return sentAway
		})
	}
	if len(l.gathering.readers) > 0 && len(l.asked.readers) == 0 && (l.serving() || asksLeader) {
		l.asked, l.gathering = l.gathering, round{}
		l.asked.began = sinceStart()
		l.lastRound++
		l.askForIndex()
	}
}

func (l *loop) askForIndex() {
	l.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, l.lastRound))
}

func (l *loop) isVoter() bool {
	self := shard.MemberOn(l.members, l.node.ID)
	return self != nil && !self.Learner
}

func (l *loop) confirmRound(state raft.ReadState) {
	if len(l.asked.readers) == 0 || len(state.RequestCtx) != 8 || binary.BigEndian.Uint64(state.RequestCtx) != l.lastRound {
		return
	}
	l.asked.index = state.Index
	if l.serving() {
		// Writes are acknowledged only once their leader has applied them, so the leader need not wait
		// for those that are only committed. A split is different: its child may already serve elsewhere.
		l.asked.index = min(state.Index, l.changeIndex)
	}
	l.confirmed, l.asked = append(l.confirmed, l.asked), round{}
	l.releaseRounds()
}

func (l *loop) releaseRounds() {
	for len(l.confirmed) > 0 && l.confirmed[0].index <= l.appliedTo.Index {
		l.freshAt.Store(l.confirmed[0].began)
		l.finish(l.confirmed[0].readers, nil)
		l.confirmed = slices.Delete(l.confirmed, 0, 1)
	}
}

// restartRound takes back the question that Raft forgets when the leader changes.
func (l *loop) restartRound() {
	l.gathering.readers, l.asked = append(l.asked.readers, l.gathering.readers...), round{}
}

func (l *loop) tickReads() {
	expire := func(r *round) {
		if r.ticks++; len(r.readers) == 0 {
			r.ticks = 0
		} else if r.ticks > readPatienceTicks {
			l.finish(r.readers, l.unavailable(cmp.Or(l.Problem(), errNotConfirmed)))
			*r = round{}
		}
	}
	expire(&l.gathering)
	expire(&l.asked)
	for i := range l.confirmed {
		expire(&l.confirmed[i])
	}
	l.confirmed = slices.DeleteFunc(l.confirmed, func(r round) bool { return len(r.readers) == 0 })
	if l.role == raft.StateFollower && l.asked.ticks%3 == 2 {
		l.askForIndex() // A follower's question can be lost. A leader's goes with every heartbeat.
	}
}

func (l *loop) failReads(cause *kaisov1.Error) {
	for _, r := range append(l.confirmed, l.asked, l.gathering) {
		l.finish(r.readers, cause)
	}
	l.reading = reading{}
}

func (l *loop) readsWait() bool {
	return len(l.gathering.readers)+len(l.asked.readers)+len(l.confirmed) > 0
}
