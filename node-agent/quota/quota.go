// Package quota holds a keyspace to its quotas on one node.
package quota

import (
	"cmp"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A rate that goes unused is saved up for this long. Calls of low priority leave half of that to others.
	burst = time.Second
	// leastPause is short, since what is saved up during a pause then passes at once, ahead of other tenants' calls.
	leastPause = time.Millisecond
	// longestPause lets a client that is deep in debt notice a raised quota.
	longestPause = time.Second
	// longestCost keeps the largest call at the least rate from overflowing.
	longestCost = float64(24 * time.Hour)
)

// Meter counts a keyspace's use. Its methods take no lock, and a nil Meter admits everything.
type Meter struct {
	// Elapsed is a monotonic clock.
	Elapsed      func() time.Duration
	calls, bytes rate
	full         atomic.Pointer[kaisov1.Error]
}

// Terms are what a node knows of a keyspace.
type Terms struct {
	Keyspace string
	Quota    *kaisov1.Quota
	// The node leads Led of the keyspace's Shards.
	Led, Shards int
	// Full says that the keyspace holds more than its quota of stored bytes.
	Full bool
}

// Set puts terms in force.
func (m *Meter) Set(t Terms) {
	// A node that leads nothing still serves stale reads.
	share := float64(max(t.Led, 1)) / float64(max(t.Shards, 1))
	refusal := func(limit string, whole any, unit string) *kaisov1.Error {
		e := apierror.Overloaded(limit, "keyspace %s is past its quota of %v%s a second, of which this node has %.3g%%: slow down, or raise spec.quota",
			t.Keyspace, whole, unit, 100*share)
		e.RetryAfter = durationpb.New(leastPause)
		return e
	}
	calls, bytes := t.Quota.GetCallsPerSecond(), t.Quota.GetBytesPerSecond()
	m.calls.set(m.Elapsed(), share*float64(calls), refusal("quota_calls_per_second", calls, " calls"))
	m.bytes.set(m.Elapsed(), share*float64(bytes), refusal("quota_bytes_per_second", size.Bytes(bytes), ""))
	var full *kaisov1.Error
	if t.Full {
		full = apierror.New(kaisov1.ErrorCode_ERROR_CODE_NO_SPACE,
			"keyspace %s holds more than its quota of %s: delete keys, or raise spec.quota.size", t.Keyspace, size.Bytes(t.Quota.GetStoredBytes()))
		// Waiting seldom helps, so the caller hears at once.
		full.Limit, full.Retry = "quota_stored_bytes", kaisov1.Retry_RETRY_NEVER
	}
	m.full.Store(full)
}

// Full returns the refusal of all writes but deletes, or nil. The caller must not change it.
func (m *Meter) Full() *kaisov1.Error {
	if m == nil {
		return nil
	}
	return m.full.Load()
}

// Admit counts a call, unless the keyspace is in debt. So a call of any size passes in time,
// and those after it wait until it is paid for.
func (m *Meter) Admit(calls, bytes int, priority admission.Priority) *kaisov1.Error {
	if m == nil {
		return nil
	}
	now := m.Elapsed()
	due := now
	if priority == admission.Low {
		due -= burst / 2
	}
	if refusal := cmp.Or(m.calls.check(due), m.bytes.check(due)); refusal != nil {
		return refusal
	}
	m.calls.charge(now, calls)
	m.bytes.charge(now, bytes)
	return nil
}

// Recheck refuses an admitted read if replies have since put the keyspace in debt. It overlooks
// the debt of the read's keys and of one more, or a read could be refused for ever for its own.
func (m *Meter) Recheck(keyBytes int) *kaisov1.Error {
	if m == nil {
		return nil
	}
	p := m.bytes.price.Load()
	if p == nil {
		return nil
	}
	return m.bytes.check(m.Elapsed() + p.of(keyBytes+limits.KeyBytes))
}

// Charge counts the bytes of a reply.
func (m *Meter) Charge(bytes int) {
	if m != nil {
		m.bytes.charge(m.Elapsed(), bytes)
	}
}

// rate is a token bucket, kept as the time at which all that it has let through is paid for.
type rate struct {
	price  atomic.Pointer[price] // Nil means no bound.
	paidAt atomic.Int64
}

type price struct {
	nanosEach float64
	refusal   *kaisov1.Error
}

func (p *price) of(count int) time.Duration {
	return time.Duration(min(float64(count)*p.nanosEach, longestCost))
}

func (r *rate) set(now time.Duration, perSecond float64, refusal *kaisov1.Error) {
	if perSecond == 0 {
		r.price.Store(nil)
		return
	}
	next := &price{float64(time.Second) / perSecond, refusal}
	if last, debt := r.price.Load(), r.paidAt.Load()-int64(now); last == nil {
		r.paidAt.Store(int64(now - burst))
	} else if debt > 0 && next.nanosEach < last.nanosEach {
		r.paidAt.Store(int64(now) + int64(float64(debt)*next.nanosEach/last.nanosEach))
	}
	r.price.Store(next)
}

func (r *rate) check(due time.Duration) *kaisov1.Error {
	p, debt := r.price.Load(), time.Duration(r.paidAt.Load())-due
	if p == nil || debt <= 0 {
		return nil
	}
	if debt <= leastPause {
		return p.refusal
	}
	e := p.refusal
	return &kaisov1.Error{Code: e.Code, Message: e.Message, Outcome: e.Outcome, Retry: e.Retry, Limit: e.Limit, RetryAfter: durationpb.New(min(debt, longestPause))}
}

func (r *rate) charge(now time.Duration, count int) {
	p := r.price.Load()
	if p == nil {
		return
	}
	cost := int64(p.of(count))
	for {
		paidAt := r.paidAt.Load()
		if r.paidAt.CompareAndSwap(paidAt, max(paidAt, int64(now-burst))+cost) {
			return
		}
	}
}
