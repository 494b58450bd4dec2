package kaiso

import (
	"sync/atomic"
	"time"
)

// probeGap is the least time between two looks at a suspect agent.
const probeGap = 250 * time.Millisecond

// agent is the way to one endpoint. Bulk calls have a connection of their own, so
// that small ones never queue behind them.
type agent struct {
	client      *Client
	endpoint    string
	small, bulk *lane

	// heard counts the messages from it, on both lanes.
	heard atomic.Uint64
	// suspect is set once it is silent or out of reach, and until it answers again.
	suspect atomic.Bool
	probing atomic.Bool
}

func (c *Client) agentAt(endpoint string) *agent {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.agents[endpoint]
	if a == nil {
		a = &agent{client: c, endpoint: endpoint}
		a.small = newLane(a, c.config.MaxInFlight)
		a.bulk = newLane(a, max(1, c.config.MaxInFlight/smallCallsPerBulk))
		c.agents[endpoint] = a
	}
	return a
}

// responsive reports whether the agent is worth a call that another could take. If not,
// it looks in the background whether the agent is back, so that no call has to.
func (a *agent) responsive() bool {
	if !a.suspect.Load() {
		return true
	}
	if a.probing.CompareAndSwap(false, true) {
		a.client.spawn(func() {
			a.askForRoutes("")
			pause(a.client.lifetime, probeGap)
			a.probing.Store(false)
		})
	}
	return false
}
