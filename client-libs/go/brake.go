package kaiso

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// sparePermits is how many permits must go unused for a brake to let go.
const sparePermits = 64

// brake holds back a shard's calls of one kind while its agent refuses them as overloaded, so that
// the agent sees about as many as it can take, however many the program makes. After a refusal's
// pause one call goes, and each answer that is no such refusal lets two more go.
type brake struct {
	// applied is nil while calls go freely.
	applied atomic.Pointer[braking]
}

// braking lasts from a refusal until no more calls wait.
type braking struct {
	brake *brake
	// A permit goes to a call that was refused before, if one waits, so that none is unlucky for long.
	permits, again chan struct{}
	released       chan struct{}

	mu      sync.Mutex
	refusal *Error
	pausing bool
	timer   *time.Timer
}

// brakeOf keeps kinds apart, since a full queue of writes or of bulk calls leaves room for the rest.
func (s *shard) brakeOf(c *call) *brake {
	kind := 0
	if c.isWrite {
		kind = 1
	}
	if c.isBulk() {
		kind += 2
	}
	return &s.brakes[kind]
}

// wait returns once the call may go. Calls go in order, so under a lasting flood each would go
// just before its deadline: one that has used up most of its time gives up its place.
func (b *brake) wait(c *call) *Error {
	applied := b.applied.Load()
	if applied == nil {
		return nil
	}
	applied.mu.Lock()
	c.lastFailure = applied.refusal
	applied.mu.Unlock()
	const when = "while the agent was overloaded"
	patience := time.NewTimer(time.Until(c.deadline) / 8 * 7)
	defer patience.Stop()
	var again chan struct{}
	if c.failures > 0 {
		again = applied.again
	}
	select {
	case <-again:
	case <-applied.permits:
	case <-applied.released:
	case <-patience.C:
		return c.await(applied.released, when)
	case <-c.ctx.Done():
		return c.interrupted(c.ctx.Err(), when)
	case <-c.keyspace.client.lifetime.Done():
		return closedError()
	}
	return nil
}

// note takes the outcome of an attempt.
func (b *brake) note(lifetime context.Context, failure *Error) {
	if failure != nil && failure.retryAfter > 0 && failure.Is(ErrOverloaded) {
		b.apply(lifetime, failure)
	} else if applied := b.applied.Load(); applied != nil {
		applied.mu.Lock()
		defer applied.mu.Unlock()
		if !applied.pausing {
			applied.permit(2)
		}
	}
}

func (b *brake) apply(lifetime context.Context, refusal *Error) {
	applied := b.applied.Load()
	for ; applied == nil; applied = b.applied.Load() {
		b.applied.CompareAndSwap(nil, &braking{brake: b, permits: make(chan struct{}, sparePermits), again: make(chan struct{}), released: make(chan struct{}), refusal: refusal})
	}
	applied.mu.Lock()
	defer applied.mu.Unlock()
	if applied.pausing {
		return
	}
	applied.refusal, applied.pausing = refusal, true
	for drained := false; !drained; {
		select {
		case <-applied.permits:
		default:
			drained = true
		}
	}
	if applied.timer == nil {
		applied.timer = time.AfterFunc(applied.pause(), func() { applied.tick(lifetime) })
	} else {
		applied.timer.Reset(applied.pause())
	}
}

// pause varies, so that clients do not come back together.
func (b *braking) pause() time.Duration {
	return b.refusal.retryAfter + rand.N(b.refusal.retryAfter/2+1)
}

// tick goes on after the pause, so that a call which is slow to be answered holds no other back for long.
func (b *braking) tick(lifetime context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pausing = false
	if b.permit(1); b.brake.applied.Load() == b && lifetime.Err() == nil {
		b.timer.Reset(b.pause())
	}
}

// permit lets calls go. b.mu is held.
func (b *braking) permit(calls int) {
	for range calls {
		select {
		case b.again <- struct{}{}:
			continue
		default:
		}
		select {
		case b.permits <- struct{}{}:
		default:
			if b.brake.applied.CompareAndSwap(b, nil) {
				close(b.released)
			}
		}
	}
}
