package kaiso

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	firstBackoff = 5 * time.Millisecond
	maxBackoff   = 500 * time.Millisecond
	// While a shard is unavailable, a call's first electionRetries pauses are at most
	// electionBackoff. They outlast an election, so the call finds the new leader soon.
	electionBackoff = 80 * time.Millisecond
	electionRetries = 100
)

// prepareRetry waits until another attempt is worth making, or returns the call's final error.
// routes and target are what the failed attempt used, and are nil if it did not get that far.
func (c *call) prepareRetry(failure *Error, routes *routeTable, target *shard) error {
	if !failure.retryable() {
		if target != nil && c.lastAgent != nil && failure.Is(context.DeadlineExceeded) && !failure.Is(ErrOverloaded) {
			// The agent may be frozen, and this call too short-lived for its lane to notice.
			c.lastAgent.suspect.Store(true)
			c.keyspace.refreshRoutes(routes, target, c.lastAgent)
		}
		return failure.withOutcome(c.mayHaveApplied)
	}
	c.failures++
	c.lastFailure, c.refuser = failure, nil
	var newRoutes <-chan struct{}
	if routes != nil && failure.misrouted() {
		if target != nil {
			c.noteRefusal(target, failure)
		}
		c.keyspace.refreshRoutes(routes, target, c.refuser)
		if failure.retryAfter == 0 {
			newRoutes = routes.outdated
		}
	}
	// Two agents that name each other must not make the call spin.
	if c.hurried = !c.hurried && failure.leaderEndpoint != "" && failure.retryAfter == 0; !c.hurried {
		if stop := c.backOff(failure, newRoutes); stop != nil {
			return stop.withOutcome(c.mayHaveApplied)
		}
	}
	select {
	case <-newRoutes:
		if routes.gone != nil {
			return routes.gone.withOutcome(c.mayHaveApplied)
		}
	default:
	}
	return nil
}

func (c *call) noteRefusal(target *shard, failure *Error) {
	c.refuser = c.lastAgent
	if failure.leaderEndpoint != "" {
		target.leader.Store(c.keyspace.client.agentAt(failure.leaderEndpoint))
	} else {
		target.leader.CompareAndSwap(c.refuser, nil)
	}
}

// backOff pauses, for less if cutShort is closed.
func (c *call) backOff(failure *Error, cutShort <-chan struct{}) *Error {
	ceiling := maxBackoff
	if failure.misrouted() && c.failures <= electionRetries {
		ceiling = electionBackoff
	}
	ceiling = min(firstBackoff<<min(c.failures-1, 10), ceiling)
	timer := time.NewTimer(failure.retryAfter + ceiling/2 + rand.N(ceiling/2))
	defer timer.Stop()
	return c.awaitEither(cutShort, timer.C, "while waiting to retry")
}

// await receives from ready, unless the call ends first. Only slow paths use it: it costs a timer.
func (c *call) await(ready <-chan struct{}, when string) *Error {
	return c.awaitEither(ready, nil, when)
}

func (c *call) awaitEither(ready <-chan struct{}, elapsed <-chan time.Time, when string) *Error {
	deadline := time.NewTimer(time.Until(c.deadline))
	defer deadline.Stop()
	select {
	case <-ready:
	case <-elapsed:
	case <-deadline.C:
		return c.interrupted(context.DeadlineExceeded, when)
	case <-c.ctx.Done():
		return c.interrupted(c.ctx.Err(), when)
	case <-c.keyspace.client.lifetime.Done():
		return closedError()
	}
	return nil
}

// interrupted is the error of a call that was cancelled or ran out of time.
func (b *budget) interrupted(cause error, when string) *Error {
	verb := "timed out"
	if cause == context.Canceled { //nolint:errorlint // Context.Err returns it bare.
		verb = "cancelled"
	}
	if b.lastFailure == nil {
		return newError(cause, "%s %s", verb, when)
	}
	e := newError(cause, "%s %s; the last failure was: %s", verb, when, b.lastFailure.message)
	e.causes = append(e.causes, b.lastFailure.causes...)
	e.Limit = b.lastFailure.Limit
	return e
}
