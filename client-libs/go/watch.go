package kaiso

import "time"

// A frozen or cut-off agent sends no redirect, so a lane looks at its waiting calls once a tick.
// A call that needs the leader leaves only when another agent is said to lead: it gains nothing
// by leaving a leader that is merely slow.
const (
	watchTick = 100 * time.Millisecond
	// patienceTicks is how long a call waits before it may leave, and an agent before it is suspect.
	// It doubles each time that a call leaves, so that one which takes long everywhere still ends.
	patienceTicks = 3
	// After electionTicks of silence, the routes are looked at only every slowPollTicks.
	electionTicks = 50
	slowPollTicks = 10
)

// watch is a lane's measure of its agent's silence. The lane's mutex guards it.
type watch struct {
	timer       *time.Timer
	armed       bool
	heard       uint64 // The agent's count at the last tick.
	silentTicks int
}

// armWatch starts the ticks, if they have stopped. l.mu is held.
func (l *lane) armWatch() {
	if w := &l.watch; !w.armed {
		w.armed, w.heard, w.silentTicks = true, l.agent.heard.Load(), 0
		w.timer.Reset(watchTick)
	}
}

func (l *lane) watchCalls() {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &l.watch
	if w.armed = len(l.calls) > 0; !w.armed {
		return
	}
	w.timer.Reset(watchTick)
	if w.silentTicks++; w.heard != l.agent.heard.Load() {
		w.heard, w.silentTicks = l.agent.heard.Load(), 0
	}
	silent := w.silentTicks >= patienceTicks
	if silent {
		l.agent.suspect.Store(true)
	}
	for _, c := range l.calls {
		if c.waitedTicks++; c.waitedTicks < patienceTicks<<c.departures {
			continue
		}
		routes := c.keyspace.routes.Load()
		target, elsewhere := c.alternative(routes)
		switch {
		case elsewhere:
			c.departures++
			l.abandon(c, l.unanswered())
		case silent && (w.silentTicks < electionTicks || w.silentTicks%slowPollTicks == 0):
			c.keyspace.refreshRoutes(routes, target, l.agent)
		}
	}
}

func (l *lane) unanswered() *Error { return unreachable("no answer from %s", l.agent.endpoint) }

// alternative returns the call's shard, if it is known, and whether another agent than the
// one that the call waits for should now take it.
func (c *call) alternative(routes *routeTable) (target *shard, elsewhere bool) {
	if routes == nil {
		return nil, true
	}
	if target, _ = routes.shardAt(c.at); target == nil {
		return nil, false
	}
	other := target.leader.Load()
	if c.anyReplica {
		other = target.replicaAfter(c.lastAgent)
	}
	return target, other != nil && other != c.lastAgent && other.responsive()
}
