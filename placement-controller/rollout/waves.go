package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// Each wave is waveGrowth times the one before, up to one node in waveShare.
	waveGrowth, waveShare = 4, 4
	// byLoad stands among the rollouts' names for the changes that no rollout brings.
	byLoad = ""
)

// lane is the waves of one rollout.
type lane struct {
	// busy is set while a node of the last wave is on trial.
	busy bool
	// loaded is set if a node with calls is waiting. The canary is then one of those.
	loaded bool
	waves  uint32
	taken  int
}

// candidate is a node that may be in a wave.
type candidate struct {
	*node
	behind generations
}

func lanesOf(rollouts generations) []string {
	if len(rollouts) == 0 {
		return []string{byLoad}
	}
	return slices.Sorted(maps.Keys(rollouts))
}

// startWaves writes the schemes that need no wave, and starts the next wave of each lane that is ready for one.
func (r *round) startWaves() {
	lanes := map[string]*lane{byLoad: {waves: r.Control.GetWaves()}}
	for name, rollout := range r.Rollouts {
		lanes[name] = &lane{waves: rollout.Waves}
	}
	var candidates []candidate
	for _, n := range r.nodes {
		if trial := n.History.GetTrial(); n.OnTrial() && !trial.GetExempt() {
			lanes[byLoad].busy = lanes[byLoad].busy || len(trial.GetRollouts()) == 0
			for _, rollout := range r.rolloutsOf(n) {
				lanes[rollout.Name].busy = true
			}
		}
		if c, waits := r.consider(n); waits {
			candidates = append(candidates, c)
			for _, name := range lanesOf(c.behind) {
				lanes[name].loaded = lanes[name].loaded || n.loaded()
			}
		}
	}
	// The nodes of one zone share few shards, so they make the largest wave.
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.Zone, b.Zone) })
	for _, c := range candidates {
		if names := lanesOf(c.behind); !slices.ContainsFunc(names, func(name string) bool { return !r.admits(lanes[name], c.node) }) && r.try(c) {
			for _, name := range names {
				lanes[name].taken++
			}
		}
	}
	for name, l := range lanes {
		switch {
		case l.taken > 0 && name != byLoad:
			r.editRollout(name).Waves++
		case l.taken > 0:
			r.editControl().Waves++
		case name == byLoad && l.waves > 0 && !l.busy && !slices.ContainsFunc(candidates, func(c candidate) bool { return len(c.behind) == 0 }):
			r.editControl().Waves = 0
		}
	}
}

// consider makes at once the changes that need no wave, and tells whether the node waits for one.
func (r *round) consider(n *node) (_ candidate, waits bool) {
	c := candidate{n, r.behind(n)}
	due := n.advice.Due != plan.NotDue
	if !due && !n.devicesChanged() && len(c.behind) == 0 && maps.Equal(n.standing, n.adopted()) || r.full() || r.whyWaits(c) != "" {
		return c, false
	}
	switch {
	case n.devicesChanged() && !due:
		// The scheme suits the new devices too. It must say so, or its successor would pass for their work.
		scheme := proto.CloneOf(n.Scheme)
		scheme.Basis = &kaisov1.SchemeBasis{Policies: scheme.Basis.GetPolicies(), Devices: n.advice.Scheme.Basis.Devices, Modelled: scheme.Basis.GetModelled()}
		r.restate(n, &kaisov1.SchemeChange{Scheme: scheme, Policies: n.adopted(), Cause: "a change of devices"})
	case n.devicesChanged():
		r.try(candidate{node: n})
	case len(c.behind) > 0 && n.last() != nil:
		return c, true
	case n.advice.Due == plan.FirstScheme && len(n.Replicas) == 0:
		r.write(n, &kaisov1.SchemeChange{Scheme: n.advice.Scheme, Policies: n.standing, Cause: causeOf(n.advice, nil), Outcome: kept})
	case !r.adopt(n, n.advice, n.standing, nil):
		return c, true
	}
	return c, false
}

func (r *round) admits(l *lane, n *node) bool {
	size := 1
	for i := uint32(0); i < l.waves && size < len(r.nodes); i++ {
		size *= waveGrowth
	}
	return !l.busy && l.taken < max(1, min(size, len(r.nodes)/waveShare)) && (l.waves > 0 || n.loaded() || !l.loaded)
}

// try puts a node's next scheme on trial, and tells whether it did.
func (r *round) try(c candidate) bool {
	if r.full() || r.crowded(c.node, plan.Node.Changing) || c.tooEarly() && !c.devicesChanged() {
		return false
	}
	advice, forms := r.wanted(c)
	if advice.Scheme == nil || r.adopt(c.node, advice, forms, c.behind) {
		return false
	}
	trial := &kaisov1.SchemeTrial{Rollouts: c.behind, Before: c.baseline(), Exempt: c.devicesChanged()}
	for name := range c.adopted() {
		trial.Exempt = trial.Exempt || r.Rollouts[name].GetState() == recalled && c.has(r.Rollouts[name])
	}
	r.write(c.node, &kaisov1.SchemeChange{Scheme: advice.Scheme, Policies: forms, Cause: causeOf(advice, c.behind), Outcome: onTrial})
	c.History.Trial = trial
	return true
}

// wanted is the latest advice for a node, once the rollouts have reached it.
func (r *round) wanted(c candidate) (plan.Advice, generations) {
	rules, forms := r.formsFor(c.node, len(c.behind) > 0)
	return rules.Advise(c.Node, c.advice), forms
}

// adopt makes a change that moves nothing, and so needs no trial. It tells whether the change is one.
func (r *round) adopt(n *node, advice plan.Advice, forms, rollouts generations) bool {
	switch {
	case advice.Due == plan.NotDue && n.last() != nil:
		r.editLast(n).Policies = forms
	case plan.SamePlacement(advice.Scheme, n.InForce()) && n.InForce().Version >= n.Scheme.GetVersion():
		r.restate(n, &kaisov1.SchemeChange{Scheme: advice.Scheme, Policies: forms, Cause: causeOf(advice, rollouts)})
	default:
		return false
	}
	return true
}

// restate writes a scheme that places everything as the node's last does.
func (r *round) restate(n *node, change *kaisov1.SchemeChange) {
	change.Outcome, change.Verdict = kept, "it moves nothing"
	r.write(n, change)
}

// whyWaits says what keeps a node from its next scheme, the waves aside.
func (r *round) whyWaits(c candidate) string {
	forms := c.standing
	if len(c.behind) > 0 {
		_, forms = r.formsFor(c.node, true)
	}
	switch {
	case !c.Live:
		return "the node is down"
	case c.advice.Scheme == nil:
		return "the node has not been planned yet"
	case r.Control.GetPaused():
		return "all schemes are paused, until `kaiso scheme resume`"
	case c.History.GetPaused():
		return fmt.Sprintf("the node is paused, until `kaiso scheme resume %s`", c.Name)
	case c.Changing() || c.History.GetTrial().GetHurtingSince() != nil:
		return "its last scheme is being measured"
	case c.devicesChanged():
		return ""
	case c.Sick():
		return "the node is sick"
	case r.held(c.node, forms):
		return fmt.Sprintf("it was rolled back, and is held for another %s, or until `kaiso scheme resume %s`",
			-r.since(c.History.HeldUntil).Round(time.Second), c.Name)
	}
	return ""
}

// crowded tells whether, with this node, a majority of some shard's replicas would be changing. A shard
// of one or two replicas may always have one that is.
func (r *round) crowded(n *node, changing func(plan.Node) bool) bool {
	if r.shardsOn == nil {
		r.shardsOn = map[string][]*kaisov1.ShardDescriptor{}
		for _, shard := range r.Shards {
			for _, m := range shard.Record.GetShard().GetMembers() {
				r.shardsOn[m.NodeId] = append(r.shardsOn[m.NodeId], shard.Record.Shard)
			}
		}
	}
	return slices.ContainsFunc(r.shardsOn[n.NodeId], func(shard *kaisov1.ShardDescriptor) bool {
		voters, others := 0, 0
		for _, m := range shard.Members {
			if !m.Learner {
				voters++
			}
			if other := r.byID[m.NodeId]; other != nil && other != n && changing(other.Node) {
				others++
			}
		}
		return others >= max(1, (voters-1)/2)
	})
}

func causeOf(advice plan.Advice, rollouts generations) string {
	switch {
	case len(rollouts) > 0:
		return "a change of policy " + strings.Join(lanesOf(rollouts), ", ")
	case advice.Due == plan.FirstScheme:
		return "the controller's first plan for the node"
	case advice.Due == plan.PolicyChanged:
		return "other policies apply to the node"
	case advice.Due == plan.DevicesChanged:
		return "a change of devices"
	case advice.Due == plan.LocalRule:
		return "a change of the node's local rule"
	}
	return "a change of load, with a gain that repays the migration"
}
