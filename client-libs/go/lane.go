package kaiso

import (
	"context"
	"slices"
	"sync"
	"time"

	"kaiso.dev/kaiso/internal/limits"
)

// packBytes is the size at which a message takes no further call.
const packBytes = 256 << 10

// lane queues calls for one packed stream, and matches replies to them. Whoever removes
// a call from calls ends its attempt, with one wake.
type lane struct {
	agent *agent
	// freeSlots holds a token for each further call that may be in flight.
	freeSlots chan struct{}
	// hasUnsent wakes the sender.
	hasUnsent chan struct{}
	woken     woken

	mu      sync.Mutex
	calls   map[uint64]*call
	unsent  []*call
	lastID  uint64
	running bool
	// One timer serves all calls with a default deadline. It is due at nextExpiry, unless that is zero.
	expiry     *time.Timer
	nextExpiry time.Time
	watch      watch
}

func newLane(agent *agent, maxInFlight int) *lane {
	l := &lane{
		agent: agent, calls: map[uint64]*call{},
		freeSlots: make(chan struct{}, maxInFlight), hasUnsent: make(chan struct{}, 1),
	}
	l.woken.caughtUp = make(chan struct{}, 1)
	for range maxInFlight {
		l.freeSlots <- struct{}{}
	}
	l.expiry = time.AfterFunc(time.Hour, l.expireCalls)
	l.expiry.Stop()
	l.watch.timer = time.AfterFunc(time.Hour, l.watchCalls)
	l.watch.timer.Stop()
	return l
}

// exchange makes one attempt. When it returns, the lane holds no reference to the call.
func (l *lane) exchange(c *call) *Error {
	select {
	case <-l.freeSlots:
	default:
		if failure := c.await(l.freeSlots, "while too many calls were in flight to "+l.agent.endpoint); failure != nil {
			return failure
		}
		if _, elsewhere := c.alternative(c.keyspace.routes.Load()); elsewhere && l.agent.suspect.Load() {
			l.freeSlots <- struct{}{}
			return l.unanswered()
		}
	}
	defer func() { l.freeSlots <- struct{}{} }()

	if !l.enqueue(c) {
		return closedError()
	}
	defer l.woken.resume()
	if cancelled := c.ctx.Done(); cancelled != nil {
		select {
		case failure := <-c.done:
			return failure
		case <-cancelled:
			l.mu.Lock()
			l.interrupt(c, c.ctx.Err())
			l.mu.Unlock()
		}
	}
	return <-c.done
}

func (l *lane) enqueue(c *call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.running {
		if l.running = l.agent.client.spawn(l.run); !l.running {
			return false
		}
	}
	l.lastID++
	c.id, c.sent, c.waitedTicks = l.lastID, false, 0
	l.calls[c.id] = c
	l.unsent = append(l.unsent, c)
	l.armWatch()
	if c.defaultDeadline {
		l.expireBy(c.deadline)
	}
	if len(l.unsent) == 1 {
		signal(l.hasUnsent)
	}
	return true
}

// abandon ends a call's attempt, unless its reply has just come. l.mu is held.
func (l *lane) abandon(c *call, failure *Error) {
	if l.calls[c.id] != c {
		return
	}
	delete(l.calls, c.id)
	if !c.sent {
		i := slices.Index(l.unsent, c)
		l.unsent = slices.Delete(l.unsent, i, i+1)
	}
	l.woken.wake(c, failure.withOutcome(c.sent))
}

func (l *lane) interrupt(c *call, cause error) {
	l.abandon(c, c.interrupted(cause, "while waiting for "+l.agent.endpoint))
}

// expireBy makes expireCalls run no later than deadline. l.mu is held.
func (l *lane) expireBy(deadline time.Time) {
	if l.nextExpiry.IsZero() || deadline.Before(l.nextExpiry) {
		l.nextExpiry = deadline
		l.expiry.Reset(time.Until(deadline))
	}
}

func (l *lane) expireCalls() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nextExpiry = time.Time{}
	now := time.Now()
	for _, c := range l.calls {
		switch {
		case !c.defaultDeadline:
		case c.deadline.After(now):
			l.expireBy(c.deadline)
		default:
			l.interrupt(c, context.DeadlineExceeded)
		}
	}
}

// takePack appends the calls that wait to a PackRequest. From here on they may be applied.
func (l *lane) takePack(pack []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	taken := 0
	for ; taken < min(len(l.unsent), limits.PackCalls) && len(pack) < packBytes; taken++ {
		l.unsent[taken].sent = true
		pack = appendCall(pack, l.unsent[taken], now)
	}
	if l.unsent = slices.Delete(l.unsent, 0, taken); len(l.unsent) > 0 {
		signal(l.hasUnsent)
	}
	return pack
}

// claim returns the call that a reply is for, or nil if its caller has given up.
func (l *lane) claim(id uint64) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.calls[id]
	if c == nil || !c.sent {
		return nil
	}
	delete(l.calls, id)
	return c
}

// run serves the lane for the life of one stream. The next call starts it again.
func (l *lane) run() {
	failure := l.stream()
	if !failure.Is(ErrOverloaded) {
		l.agent.suspect.Store(true)
	}
	if l.agent.client.lifetime.Err() != nil {
		failure = closedError().withOutcome(true)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.calls {
		l.woken.wake(c, failure.withOutcome(c.sent && failure.mayHaveApplied))
	}
	clear(l.calls)
	l.unsent, l.running, l.nextExpiry = nil, false, time.Time{}
	l.expiry.Stop()
}
