package kaiso

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// askNextAfter is how long an agent may be silent before the next one is asked too.
	askNextAfter = 100 * time.Millisecond
	askTimeout   = 3 * time.Second
	// pollAnswers is how many agents must have no news before a poll gives up.
	pollAnswers = 3
)

type routesAnswer struct {
	routes  *kaisov1.GetRoutesResponse
	failure *Error
	verdict verdict
}

// poll is what some agents said of a keyspace.
type poll struct {
	news          bool
	confirmations int
	denials       []routesAnswer
	failures      []*Error
}

func (p *poll) add(answer routesAnswer) {
	switch answer.verdict {
	case noAnswer:
		p.failures = append(p.failures, answer.failure)
	case nothingNew:
		p.confirmations++
	case news:
		p.news = true
	case denial:
		p.denials = append(p.denials, answer)
	}
}

// poll asks agents in turn until one has news, so that a stale one cannot hold the client back.
// Once the routes are confirmed it waits for no silent agent, but a late answer is still merged.
func (k *Keyspace) poll(unasked []*agent) (p poll) {
	answers, awaited := make(chan routesAnswer, len(unasked)), 0
	for !p.news && p.confirmations+len(p.denials) < pollAnswers {
		if p.confirmations > 0 {
			unasked = slices.DeleteFunc(unasked, func(a *agent) bool { return !a.responsive() })
		}
		var askNext <-chan time.Time
		if len(unasked) > 0 {
			a := unasked[0]
			if !k.client.spawn(func() { answers <- k.ask(a) }) {
				break
			}
			unasked, awaited, askNext = unasked[1:], awaited+1, time.After(askNextAfter)
		} else if awaited == 0 || p.confirmations > 0 {
			break
		}
		select {
		case <-askNext:
		case answer := <-answers:
			awaited--
			p.add(answer)
		}
	}
	return p
}

func (k *Keyspace) ask(a *agent) routesAnswer {
	answer := a.askForRoutes(k.name)
	switch partitioning := answer.routes.GetKeyspace().GetPartitioning(); {
	case partitioning > kaisov1.Partitioning_PARTITIONING_HASH:
		return routesAnswer{verdict: denial,
			failure: newError(errors.ErrUnsupported, "keyspace %q uses the partitioning %v, which needs a newer client", k.name, partitioning)}
	case answer.failure == nil:
		answer.verdict = k.absorb(answer.routes)
	case answer.failure.Is(ErrUnknownKeyspace) || answer.failure.Is(ErrUnauthenticated) || answer.failure.Is(ErrPermissionDenied):
		answer.verdict = denial
	}
	return answer
}

func (a *agent) askForRoutes(keyspace string) (answer routesAnswer) {
	conn, err := a.client.dial(a.endpoint)
	if err == nil {
		defer conn.Close()
		ctx, cancel := context.WithTimeout(a.client.lifetime, askTimeout)
		defer cancel()
		answer.routes, err = kaisov1.NewRouteServiceClient(conn).GetRoutes(ctx,
			&kaisov1.GetRoutesRequest{Keyspace: strings.ToValidUTF8(keyspace, "\uFFFD")})
	}
	if err != nil {
		answer.failure = fromTransport(a.endpoint, err)
	}
	a.suspect.Store(err != nil && apierror.FromStatus(err) == nil)
	return answer
}

// agentsToAsk begins with the agent that refused a call, which knows why, and another replica of
// the call's shard, which knows who leads it. The rest follow in random order. Suspects come last.
func (c *Client) agentsToAsk(target *shard, failed *agent) []*agent {
	c.mu.Lock()
	endpoints := slices.Concat(c.config.Endpoints, c.cluster)
	c.mu.Unlock()
	var candidates []*agent
	for _, endpoint := range endpoints {
		candidates = append(candidates, c.agentAt(endpoint))
	}
	if c.reachedBefore() {
		rand.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	}
	if target != nil {
		candidates = slices.Concat([]*agent{failed, target.replicaAfter(failed)}, candidates, target.replicas)
	}
	var responsive, suspects []*agent
	seen := map[*agent]bool{nil: true}
	for _, a := range candidates {
		switch {
		case seen[a]:
		case a.suspect.Load():
			suspects = append(suspects, a)
		default:
			responsive = append(responsive, a)
		}
		seen[a] = true
	}
	return append(responsive, suspects...)
}

func (c *Client) reachedBefore() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cluster != nil
}

func (c *Client) rememberCluster(nodes []*kaisov1.NodeAddress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cluster = make([]string, len(nodes))
	for i, node := range nodes {
		c.cluster[i] = node.GetEndpoint()
	}
}
