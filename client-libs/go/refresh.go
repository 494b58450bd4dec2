package kaiso

import (
	"slices"
	"strings"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// The least time between two refreshes of a keyspace, after one that brought news and one that did not.
	refreshGap          = 20 * time.Millisecond
	fruitlessRefreshGap = 100 * time.Millisecond
	// spreadTime is how long agents may take to hear of a new keyspace.
	spreadTime = 2 * time.Second
)

// refresh is one search for newer routes, shared by all calls that need it.
type refresh struct {
	done chan struct{}
	// failure is set if it leaves the keyspace without routes.
	failure *Error
}

// routes returns the cached routes, and fetches them if there are none.
func (c *call) routes() (*routeTable, *Error) {
	for {
		if routes := c.keyspace.routes.Load(); routes != nil {
			return routes, nil
		}
		r := c.keyspace.refreshRoutes(nil, nil, nil)
		if failure := c.await(r.done, "while asking "+strings.Join(c.keyspace.client.config.Endpoints, ", ")+" for routes"); failure != nil {
			return nil, failure
		}
		if r.failure != nil {
			return nil, r.failure
		}
	}
}

// refreshRoutes returns the refresh that replaces stale, and starts it if need be. The agent
// that failed a call and the call's shard, either of which may be nil, say whom to ask first.
func (k *Keyspace) refreshRoutes(stale *routeTable, target *shard, failed *agent) *refresh {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.refreshing != nil {
		return k.refreshing
	}
	r := &refresh{done: make(chan struct{})}
	switch {
	case k.routes.Load() != stale:
		close(r.done)
	case k.client.spawn(func() { k.runRefresh(r, target, failed) }):
		k.refreshing = r
	default:
		r.failure = closedError()
		close(r.done)
	}
	return r
}

func (k *Keyspace) runRefresh(r *refresh, target *shard, failed *agent) {
	pause(k.client.lifetime, time.Until(k.nextRefresh))
	p := k.poll(k.client.agentsToAsk(target, failed))
	k.mu.Lock()
	defer k.mu.Unlock()
	gap := refreshGap
	if !p.news {
		gap, r.failure = fruitlessRefreshGap, k.conclude(p)
	}
	k.refreshing, k.nextRefresh = nil, time.Now().Add(gap)
	close(r.done)
}

// verdict is what one agent's answer means for the cached routes.
type verdict int

const (
	noAnswer verdict = iota
	nothingNew
	news
	// denial: the agent refuses the client or has no such keyspace, or has an earlier one or another cluster's under its name.
	denial
)

// absorb merges an answer into the cached routes.
func (k *Keyspace) absorb(answer *kaisov1.GetRoutesResponse) verdict {
	k.mu.Lock()
	defer k.mu.Unlock()
	old := k.routes.Load()
	switch id := answer.GetKeyspace().GetId(); {
	case old == nil:
	case answer.GetClusterId() != old.clusterID || id < old.keyspace.Id:
		return denial
	case id > old.keyspace.Id:
		old = nil
	}
	k.client.rememberCluster(answer.GetNodes())
	merged := k.client.merge(old, answer)
	if merged == old {
		return nothingNew
	}
	k.replaceRoutes(merged, nil)
	return news
}

// conclude weighs a poll that brought no news. One agent's denial proves little, since it may be
// behind: the keyspace is gone if none knows it, or if most do not although they have had time
// to hear of it. k.mu is held.
func (k *Keyspace) conclude(p poll) *Error {
	old := k.routes.Load()
	outvoted := len(p.denials) > p.confirmations && (p.confirmations == 0 || (old != nil && time.Since(old.firstSeen) > spreadTime))
	switch {
	case k.client.lifetime.Err() != nil:
		return closedError()
	case outvoted:
		for _, d := range p.denials {
			if d.routes != nil {
				k.client.rememberCluster(d.routes.GetNodes())
				k.replaceRoutes(k.client.merge(nil, d.routes), nil)
				return nil
			}
		}
		k.replaceRoutes(nil, p.denials[0].failure)
		return p.denials[0].failure
	case old == nil:
		return summarize(p.failures, k.client.reachedBefore())
	}
	return nil
}

// replaceRoutes wakes the calls that wait for other routes. k.mu is held.
func (k *Keyspace) replaceRoutes(routes *routeTable, gone *Error) {
	if old := k.routes.Swap(routes); old != nil {
		old.gone = gone
		close(old.outdated)
	}
}

// summarize joins the failures of all endpoints. An agent that has answered, now or before,
// is worth waiting for. If none ever has, the addresses are most likely wrong.
func summarize(failures []*Error, reachedBefore bool) *Error {
	var messages []string
	for _, failure := range failures {
		if failure.retry == kaisov1.Retry_RETRY_AFTER_BACKOFF {
			return failure
		}
		messages = append(messages, failure.message)
	}
	if at := slices.IndexFunc(failures, func(e *Error) bool { return e.Is(ErrCertificate) }); at >= 0 {
		return failures[at]
	}
	if reachedBefore {
		return unreachable("%s", strings.Join(messages, "; "))
	}
	return newError(ErrUnavailable, "%s: check the address, and that the agent is running", strings.Join(messages, "; "))
}
