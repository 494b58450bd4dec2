package rollout

import (
	"fmt"
	"slices"

	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const byOperator = "an operator asked"

func (r *round) findNode(id string) (*node, error) {
	if n := r.byID[id]; n != nil {
		return n, nil
	}
	return nil, plan.NoSuchNode(id)
}

func (r *round) findRollout(name string) (*kaisov1.Rollout, error) {
	switch {
	case !r.begun(name):
		return nil, fmt.Errorf("the rollout of policy %s is just beginning: ask again", name)
	case r.Rollouts[name] == nil:
		return nil, plan.NotFoundError(fmt.Sprintf("no policy has the name %.64q: `kaiso status` lists the policies", name))
	}
	return r.editRollout(name), nil
}

// SetPaused pauses or resumes the changes of one node's scheme, or with an empty ID those of all.
func SetPaused(c plan.Cluster, nodeID string, paused bool) (Changes, error) {
	r := newRound(c)
	if nodeID == "" {
		r.editControl().Paused = paused
		return r.sealed(), nil
	}
	n, err := r.findNode(nodeID)
	if err != nil {
		return Changes{}, err
	}
	history := r.editHistory(n)
	if history.Paused = paused; !paused {
		history.HeldUntil = nil
	}
	return r.sealed(), nil
}

// Resume starts a policy's rollout again, with the nodes that it has harmed. If forced, it is not rolled back again.
func Resume(c plan.Cluster, policy string, forced bool) (Changes, error) {
	r := newRound(c)
	rollout, err := r.findRollout(policy)
	if err != nil {
		return Changes{}, err
	}
	if rollout.State != progressing {
		restart(rollout, forced)
	}
	rollout.Forced = forced
	for _, n := range r.nodes {
		if Condemned(n.History).GetPolicies()[policy] == rollout.Generation && r.since(n.History.HeldUntil) < 0 && !r.full() {
			r.editHistory(n).HeldUntil = nil
		}
	}
	return r.sealed(), nil
}

// RollBackPolicy sends the nodes back to the last form of a policy that was rolled out in full.
func RollBackPolicy(c plan.Cluster, policy string) (Changes, error) {
	r := newRound(c)
	rollout, err := r.findRollout(policy)
	if err != nil {
		return Changes{}, err
	}
	rollout.State, rollout.Reason = recalled, byOperator
	return r.sealed(), nil
}

// RollBackNode takes a node's latest scheme back, and pauses the node.
func RollBackNode(c plan.Cluster, nodeID string, version uint64) (Changes, error) {
	r := newRound(c)
	n, err := r.findNode(nodeID)
	switch {
	case err != nil:
		return Changes{}, err
	case slices.ContainsFunc(n.History.GetChanges(), func(change *kaisov1.SchemeChange) bool {
		return change.Scheme.Version == version && change.Outcome == rolledBack
	}):
		return Changes{}, nil
	case n.wayBack() == nil:
		return Changes{}, fmt.Errorf("node %s has no earlier scheme to go back to: see `kaiso scheme history %[1]s`", n.Name)
	case n.last().Scheme.Version != version:
		return Changes{}, fmt.Errorf("the latest scheme of node %s is %d, not %d: see `kaiso scheme history %[1]s`", n.Name, n.last().Scheme.Version, version)
	}
	r.condemn(n, byOperator)
	n.History.Paused = true
	return r.sealed(), nil
}
