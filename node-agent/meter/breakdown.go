package meter

import (
	"math/bits"
	"sync/atomic"
	"time"

	"kaiso.dev/kaiso/internal/operation"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Outcome is a failed call's code, or Succeeded.
type Outcome = kaisov1.ErrorCode

const (
	// Succeeded is the outcome of a reply without an error.
	Succeeded = kaisov1.ErrorCode_ERROR_CODE_UNSPECIFIED
	// LastOutcome also stands for any greater one.
	LastOutcome = kaisov1.ErrorCode_ERROR_CODE_INTERNAL

	buckets = len(operation.Bounds) + 1
)

// Instant is a time in a third of the space.
type Instant time.Duration

// InstantOf takes a reading of this process's clock.
func InstantOf(t time.Time) Instant { return Instant(t.Sub(epoch)) }

// breakdown is a node's calls by outcome, and their durations by kind.
type breakdown struct {
	outcomes [LastOutcome + 1]atomic.Uint64
	kinds    [operation.Kinds]struct {
		buckets [buckets]atomic.Uint64
		micros  atomic.Uint64 // A busy node's nanoseconds would overflow within weeks.
	}
}

// Outcomes returns the calls that have ended so.
func (m *Meter) Outcomes(outcome Outcome) uint64 { return m.outcomes[outcome].Load() }

// Durations returns the calls of a kind in each bucket of operation.Bounds, and the sum of their durations.
func (m *Meter) Durations(kind operation.Kind) (counts []uint64, seconds float64) {
	for i := range buckets {
		counts = append(counts, m.kinds[kind].buckets[i].Load())
	}
	return counts, float64(m.kinds[kind].micros.Load()) / 1e6
}

func bucketOf(took time.Duration) (bucket int) {
	for bucket < len(operation.Bounds) && took > operation.Bounds[bucket] {
		bucket++
	}
	return bucket
}

func micros(d time.Duration) uint64 { return uint64(d.Round(time.Microsecond).Microseconds()) }

// unshared is one stream's part of a breakdown. Counting there takes no atomic operation,
// and each message of replies moves only the few counts that it has changed.
type unshared struct {
	outcomes [LastOutcome + 1]uint32
	kinds    [operation.Kinds]struct {
		buckets [buckets]uint32
		sum     time.Duration
	}
	changedKinds uint // A bit for each.
}

// Answer is End for one call.
func (t *Tally) Answer(kind operation.Kind, arrived Instant, outcome Outcome) {
	t.End(1)
	took := t.at - time.Duration(arrived)
	t.outcomes[min(outcome, LastOutcome)]++
	t.kinds[kind].buckets[bucketOf(took)]++
	t.kinds[kind].sum += took
	t.changedKinds |= 1 << kind
}

// Refuse is End for calls that were never decoded, and so have no kind.
func (t *Tally) Refuse(calls int, outcome Outcome) {
	t.End(calls)
	t.outcomes[min(outcome, LastOutcome)] += uint32(calls)
}

func (u *unshared) moveTo(b *breakdown) {
	move(u.outcomes[:], b.outcomes[:])
	for ; u.changedKinds != 0; u.changedKinds &= u.changedKinds - 1 {
		kind := bits.TrailingZeros(u.changedKinds)
		move(u.kinds[kind].buckets[:], b.kinds[kind].buckets[:])
		b.kinds[kind].micros.Add(micros(u.kinds[kind].sum))
		u.kinds[kind].sum = 0
	}
}

func move(from []uint32, to []atomic.Uint64) {
	for i, count := range from {
		if count != 0 {
			to[i].Add(uint64(count))
			from[i] = 0
		}
	}
}
