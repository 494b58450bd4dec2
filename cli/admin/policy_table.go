package admin

import (
	"fmt"
	"strings"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

type policyView struct {
	Name     string      `json:"name"`
	Priority int32       `json:"priority"`
	Deleted  bool        `json:"deleted,omitempty"`
	Rollout  rolloutView `json:"rollout"`
	Unmet    []string    `json:"unmet"`
}

type rolloutView struct {
	State        string `json:"state"`
	Reason       string `json:"reason,omitempty"`
	Waves        uint32 `json:"waves"`
	Nodes        uint32 `json:"nodes"`
	UpdatedNodes uint32 `json:"updatedNodes"`
	TrialNodes   uint32 `json:"trialNodes"`
}

func viewsOfPolicies(response *kaisov1.GetStatusResponse) []policyView {
	priorities := map[string]int32{}
	for _, policy := range response.Policies {
		priorities[policy.Name] = policy.Priority
	}
	return each(response.Rollouts, func(r *kaisov1.RolloutStatus) policyView {
		rollout := rolloutView{enumWord(r.State, "ROLLOUT_STATE_"), r.Reason, r.Waves, r.Nodes, r.UpdatedNodes, r.TrialNodes}
		return policyView{r.Policy, priorities[r.Policy], r.Deleted, rollout, list(r.Unmet)}
	})
}

func (p page) policies(policies []policyView) {
	if len(policies) == 0 {
		return
	}
	p.row()
	p.row("POLICY", "PRIORITY", "NODES", "ROLLOUT")
	for _, policy := range policies {
		name, rollout, state := policy.Name, policy.Rollout, strings.ReplaceAll(policy.Rollout.State, "_", " ")
		if policy.Deleted {
			name += " (deleted)"
		}
		if rollout.State == "progressing" && rollout.Waves > 0 {
			state += fmt.Sprintf(", wave %d", rollout.Waves)
		}
		if rollout.Reason != "" {
			state += ": " + rollout.Reason
		}
		p.row(name, fmt.Sprint(policy.Priority), fmt.Sprintf("%d of %d", rollout.UpdatedNodes, rollout.Nodes), state)
	}
	for _, policy := range policies {
		for _, problem := range policy.Unmet {
			p.line("  problem: %s", problem)
		}
	}
}
