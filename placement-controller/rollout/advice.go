package rollout

import (
	"maps"
	"slices"
	"time"

	"kaiso.dev/kaiso/placement-controller/plan"
)

// maxAdvised bounds the nodes that a round plans anew, since each may take a search.
const maxAdvised = 100

// Advice is the planner's last word on each node, by ID. Losing it only delays a change.
type Advice map[string]advised

type advised struct {
	plan.Advice
	at time.Time
	// What it was made for.
	live    bool
	version uint64
	forms   generations
}

func (a advised) suits(n *node) bool {
	return !a.at.IsZero() && a.live == n.Live && a.version == n.Scheme.GetVersion() && maps.Equal(a.forms, n.standing)
}

// adviseSome plans first the nodes whose last advice no longer suits them, and then those that have waited longest.
func (r *round) adviseSome(prior Advice) Advice {
	type turn struct {
		*node
		rules plan.Rules
		// since is zero for a node that has no advice to go on.
		since time.Time
	}
	next, turns := make(Advice, len(r.nodes)), make([]*turn, len(r.nodes))
	for i, n := range r.nodes {
		last, t := prior[n.NodeId], &turn{node: n}
		if t.rules, n.standing = r.formsFor(n, false); last.suits(n) {
			n.advice, t.since = last.Advice, last.at
		}
		next[n.NodeId], turns[i] = last, t
	}
	slices.SortStableFunc(turns, func(a, b *turn) int { return a.since.Compare(b.since) })
	for _, t := range turns[:min(len(turns), maxAdvised)] {
		t.advice = t.rules.Advise(t.Node, prior[t.NodeId].Advice)
		next[t.NodeId] = advised{t.advice, r.Now, t.Live, t.Scheme.GetVersion(), t.standing}
	}
	return next
}
