package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// observe is a round that is only looked at. It shows a policy that was just applied as begun.
func observe(c plan.Cluster, advice Advice) *round {
	r := newRound(c)
	r.beginRollouts()
	for _, n := range r.nodes {
		n.advice = advice[n.NodeId].Advice
	}
	return r
}

// Statuses says how far each policy's rollout has come, in order of name.
func Statuses(c plan.Cluster, advice Advice) (statuses []*kaisov1.RolloutStatus) {
	r, unmet := observe(c, advice), unmetByPolicy(c)
	for _, name := range r.names {
		status := r.statusOf(r.Rollouts[name])
		status.Unmet = unmet[name]
		statuses = append(statuses, status)
	}
	return statuses
}

// unmetByPolicy gives the first few problems of each policy. The nodes' statuses have them all.
func unmetByPolicy(c plan.Cluster) map[string][]string {
	const most = 5
	rules, unmet := plan.NewRules(c), map[string][]string{}
	note := func(problems []string, where string) {
		for _, problem := range problems {
			// Each begins "policy NAME ".
			if name := strings.Fields(problem)[1]; len(unmet[name]) < most {
				unmet[name] = append(unmet[name], problem+where)
			}
		}
	}
	note(rules.UnmetPlacements(), "")
	for _, n := range c.SortedNodes() {
		note(rules.Unmet(n), " (node "+n.Name+")")
	}
	return unmet
}

func (r *round) statusOf(rollout *kaisov1.Rollout) *kaisov1.RolloutStatus {
	status := &kaisov1.RolloutStatus{
		Policy: rollout.Name, Deleted: rollout.Policy == nil, Generation: rollout.Generation, State: rollout.State, Waves: rollout.Waves,
	}
	var trying, waiting string
	for _, n := range r.nodes {
		if !n.concernedBy(rollout) {
			continue
		}
		status.Nodes++
		switch {
		case !n.has(rollout):
			if waiting == "" && rollout.State == progressing && r.awaits(rollout, n) {
				waiting = fmt.Sprintf("node %s waits: %s", n.Name, cmp.Or(r.whyWaits(candidate{n, r.behind(n)}), "its wave is yet to come"))
			}
			continue
		case n.InForce().GetVersion() >= n.last().Scheme.Version:
			status.UpdatedNodes++
		}
		if n.OnTrial() && n.History.Trial.GetRollouts()[rollout.Name] == rollout.Generation {
			status.TrialNodes++
			trying = cmp.Or(trying, fmt.Sprintf("node %s: %s", n.Name, r.describeTrial(n)))
		}
	}
	status.Reason = cmp.Or(rollout.Reason, trying, waiting)
	return status
}

// Pending says what keeps the policies among stored resources from being in force on the live nodes.
// If final is set, waiting will not help.
func Pending(c plan.Cluster, advice Advice, resources []*kaisov1.Resource) (pending []string, final bool) {
	if !slices.ContainsFunc(resources, func(applied *kaisov1.Resource) bool { return applied.GetTierPolicy() != nil }) {
		return nil, true
	}
	r := observe(c, advice)
	final = true
	for _, applied := range resources {
		rollout := r.Rollouts[applied.GetTierPolicy().GetName()]
		if rollout == nil {
			continue
		}
		status := r.statusOf(rollout)
		switch {
		case rollout.State == halted || rollout.State == recalled:
			pending = append(pending, fmt.Sprintf("%s is stored, but its rollout has stopped (%s): change it, or run `kaiso scheme resume --policy %s`",
				resource.Title(applied), status.Reason, rollout.Name))
		case slices.ContainsFunc(r.nodes, func(n *node) bool {
			return n.Live && n.concernedBy(rollout) && (!n.has(rollout) || n.InForce().GetVersion() < n.last().Scheme.Version)
		}):
			final = final && r.Control.GetPaused()
			pending = append(pending, fmt.Sprintf("%s is stored, and so far in force on %d of %d nodes: %s",
				resource.Title(applied), status.UpdatedNodes, status.Nodes, cmp.Or(status.Reason, "the others have not answered")))
		}
	}
	return pending, final
}

func (r *round) describeTrial(n *node) string {
	trial, version := n.History.Trial, n.last().Scheme.Version
	switch {
	case n.InForce().GetVersion() < version:
		return fmt.Sprintf("scheme %d is not yet in force: %s", version, cmp.Or(strings.Join(n.Report.GetProblems(), "; "), "no answer so far"))
	case trial.GetHurtingSince() != nil:
		return fmt.Sprintf("scheme %d seems to hurt, and is rolled back if that lasts: %s", version, comparison(trial.Before, n.sample()))
	}
	return fmt.Sprintf("scheme %d is on trial, for %s or more", version, r.trialPeriod().Round(time.Second))
}

// Explain describes a node's scheme.
func Explain(c plan.Cluster, advice Advice, nodeID string) (*kaisov1.ExplainNodeResponse, error) {
	r := observe(c, advice)
	n, err := r.findNode(nodeID)
	if err != nil {
		return nil, err
	}
	var rules plan.Rules
	rules, n.standing = r.formsFor(n, false)
	n.advice = rules.Advise(n.Node, n.advice)
	response := &kaisov1.ExplainNodeResponse{
		Node: plan.NodeStatus(c, n.Node), Reasons: n.advice.Reasons, Calls: n.Report.GetCalls(), History: n.History.GetChanges(),
	}
	if predicted, known := n.advice.Predict(n.InForce()); known {
		response.PredictedReadsPerSecond, response.PredictedWritesPerSecond = predicted.Reads, predicted.Writes
		response.PredictedMixedPerSecond, response.PredictedBound = predicted.Mixed, predicted.Bound
	}
	switch next := (candidate{n, r.behind(n)}); {
	case n.last().GetOutcome() == rolledBack:
		response.Next = fmt.Sprintf("scheme %d is rolled back as soon as the nodes that share its shards are steady", n.last().Scheme.Version)
	case n.OnTrial() || n.History.GetTrial().GetHurtingSince() != nil:
		response.Next = r.describeTrial(n)
	case len(next.behind) > 0 || n.advice.Due != plan.NotDue || !maps.Equal(n.standing, n.adopted()):
		response.Next = fmt.Sprintf("a scheme is due (%s), and waits: %s", causeOf(n.advice, next.behind), cmp.Or(r.whyWaits(next), "its wave is yet to come"))
	}
	return response, nil
}
