package rollout

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	progressing = kaisov1.RolloutState_ROLLOUT_STATE_PROGRESSING
	complete    = kaisov1.RolloutState_ROLLOUT_STATE_COMPLETE
	halted      = kaisov1.RolloutState_ROLLOUT_STATE_HALTED
	recalled    = kaisov1.RolloutState_ROLLOUT_STATE_ROLLED_BACK
)

// generations says, by name, which form of each policy a scheme follows.
type generations = map[string]uint64

// beginRollouts starts one for each policy that was created, changed or deleted.
func (r *round) beginRollouts() {
	names := slices.AppendSeq(slices.Clone(r.names), maps.Keys(r.Policies))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if r.begun(name) || r.full() {
			continue
		}
		rollout := r.editRollout(name)
		if rollout.State == complete {
			rollout.Previous, rollout.PreviousGeneration = rollout.Policy, rollout.Generation
		}
		// By the revision, a policy that is made again does not repeat the generations of a deleted one.
		rollout.Policy, rollout.Generation = r.Policies[name], max(rollout.Generation+1, uint64(r.Revision))
		restart(rollout, false)
		r.changedBytes += proto.Size(rollout.Policy)
	}
	r.names = slices.Sorted(maps.Keys(r.Rollouts))
}

// begun tells whether the policy's rollout is of its latest change.
func (r *round) begun(name string) bool {
	return proto.Equal(r.Policies[name], r.Rollouts[name].GetPolicy())
}

func restart(rollout *kaisov1.Rollout, forced bool) {
	rollout.State, rollout.Reason, rollout.Forced = progressing, "", forced
	rollout.Waves, rollout.Passed, rollout.Harmed = 0, 0, 0
}

// endRollouts completes those that no node is waiting for, and forgets a deleted policy once none follows it.
func (r *round) endRollouts() {
	for _, name := range r.names {
		rollout := r.Rollouts[name]
		if rollout.State != progressing || r.full() || slices.ContainsFunc(r.nodes, func(n *node) bool { return r.awaits(rollout, n) }) {
			continue
		}
		if r.editRollout(name).State = complete; rollout.Policy == nil {
			r.changes.Rollouts[name] = nil
		}
	}
}

func (r *round) awaits(rollout *kaisov1.Rollout, n *node) bool {
	if !n.concernedBy(rollout) || r.gone(n) {
		return false
	}
	if n.has(rollout) {
		return n.last().Outcome != kept
	}
	return !n.Sick()
}

func (n *node) concernedBy(rollout *kaisov1.Rollout) bool {
	return plan.Selects(rollout.Policy, n.Node) || plan.Selects(rollout.Previous, n.Node) ||
		rollout.State != complete && n.adopted()[rollout.Name] != 0
}

// adopted is what the node's latest scheme follows.
func (n *node) adopted() generations { return n.last().GetPolicies() }

func (n *node) has(rollout *kaisov1.Rollout) bool {
	return n.adopted()[rollout.Name] == rollout.Generation
}

// behind returns the rollouts in progress that have yet to reach a node.
func (r *round) behind(n *node) generations {
	behind := generations{}
	for name, rollout := range r.Rollouts {
		if rollout.State == progressing && !n.has(rollout) && n.concernedBy(rollout) {
			behind[name] = rollout.Generation
		}
	}
	return behind
}

// formsFor returns the policies as they stand for a node, or as they will once the rollouts in progress reach it.
func (r *round) formsFor(n *node, reached bool) (plan.Rules, generations) {
	forms := generations{}
	var older []string
	for _, name := range r.names {
		switch rollout := r.Rollouts[name]; {
		case !n.concernedBy(rollout):
		case rollout.State == complete, rollout.State == progressing && reached, rollout.State != recalled && n.has(rollout):
			forms[name] = rollout.Generation
		default:
			if older = append(older, name); rollout.PreviousGeneration != 0 {
				forms[name] = rollout.PreviousGeneration
			}
		}
	}
	key := strings.Join(older, " ")
	if _, known := r.rules[key]; !known {
		c := r.Cluster
		c.Policies = map[string]*kaisov1.TierPolicy{}
		for name, rollout := range r.Rollouts {
			policy := rollout.Policy
			if slices.Contains(older, name) {
				policy = rollout.Previous
			}
			if policy != nil {
				c.Policies[name] = policy
			}
		}
		r.rules[key] = plan.NewRules(c)
	}
	return r.rules[key], forms
}
