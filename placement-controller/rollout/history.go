package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	onTrial    = kaisov1.SchemeOutcome_SCHEME_OUTCOME_ON_TRIAL
	kept       = kaisov1.SchemeOutcome_SCHEME_OUTCOME_KEPT
	rolledBack = kaisov1.SchemeOutcome_SCHEME_OUTCOME_ROLLED_BACK

	maxHistory = 10
	// A scheme grows with its node's keyspaces, and a history that etcd refused would stop every rollout.
	maxHistoryBytes = 256 * size.KiB
	// After a rollback a node is held for firstHold, and twice as long after each further one.
	firstHold, longestHold = 10 * time.Minute, 24 * time.Hour
	// So many rollbacks in a row may be pardoned, which bounds the flapping if they were right after all.
	mostPardons = 2
	// A rollout halts unless this many nodes have passed for each that it has harmed.
	passedPerHarmed = 10
)

// last is nil until the node has had a scheme.
func (n *node) last() *kaisov1.SchemeChange {
	if changes := n.History.GetChanges(); len(changes) > 0 {
		return changes[len(changes)-1]
	}
	return nil
}

// editLast is last, for the round to change.
func (r *round) editLast(n *node) *kaisov1.SchemeChange {
	r.editHistory(n)
	return n.last()
}

// write gives a node a change's scheme, under a new version.
func (r *round) write(n *node, change *kaisov1.SchemeChange) {
	history, now := r.editHistory(n), timestamppb.New(r.Now)
	// What the node has by its own rule, or from before etcd was restored, is the way back.
	if inForce := n.InForce(); inForce != nil && (n.last() == nil || inForce.Version > n.last().Scheme.Version) {
		history.Changes = append(history.Changes, &kaisov1.SchemeChange{Scheme: inForce, WrittenAt: now, Cause: "it was in force before the controller's", Outcome: kept})
	}
	change.Scheme, change.WrittenAt = proto.CloneOf(change.Scheme), now
	change.Scheme.Version = max(n.Scheme.GetVersion(), n.InForce().GetVersion()) + 1
	history.Changes = append(history.Changes, change)
	history.Changes = history.Changes[max(0, len(history.Changes)-maxHistory):]
	for len(history.Changes) > 2 && proto.Size(history) > int(maxHistoryBytes) {
		history.Changes = history.Changes[1:]
	}
	n.Scheme, r.changes.Schemes[n.NodeId] = change.Scheme, change.Scheme
	r.changedBytes += 2 * proto.Size(change)
}

// wayBack returns the latest change that was kept, and placed things otherwise than the last and than any
// that was rolled back since, or nil. Condemning the last does not alter that, so revert finds what exempt found.
func (n *node) wayBack() *kaisov1.SchemeChange {
	var shunned []*kaisov1.Scheme
	for _, change := range slices.Backward(n.History.GetChanges()) {
		if change == n.last() || change.Outcome == rolledBack {
			shunned = append(shunned, change.Scheme)
		} else if change.Outcome == kept && !slices.ContainsFunc(shunned, func(bad *kaisov1.Scheme) bool { return plan.SamePlacement(change.Scheme, bad) }) {
			return change
		}
	}
	return nil
}

// condemn marks a node's last change as rolled back, for revert to carry out, and stops what brought it.
func (r *round) condemn(n *node, verdict string) {
	history, last := r.editHistory(n), r.editLast(n)
	for _, rollout := range r.rolloutsOf(n) {
		rollout = r.editRollout(rollout.Name)
		if rollout.Harmed++; last.Outcome == kept {
			rollout.Passed -= min(rollout.Passed, 1)
		}
		if rollout.Passed < passedPerHarmed*rollout.Harmed && rollout.State != recalled {
			rollout.State, rollout.Reason = halted, fmt.Sprintf("node %s was rolled back: %s", n.Name, verdict)
		}
	}
	r.editControl().Waves = 0
	last.Outcome, last.Verdict, history.Trial = rolledBack, verdict, nil
	hold := firstHold
	for i := uint32(0); i < history.Rollbacks && hold < longestHold; i++ {
		hold *= 2
	}
	history.HeldUntil, history.Rollbacks = timestamppb.New(r.Now.Add(min(hold, longestHold))), history.Rollbacks+1
}

// rolloutsOf returns the rollouts that a node's trial is a part of, unless later ones have replaced them.
func (r *round) rolloutsOf(n *node) (rollouts []*kaisov1.Rollout) {
	for name, generation := range n.History.GetTrial().GetRollouts() {
		if rollout := r.Rollouts[name]; rollout.GetGeneration() == generation {
			rollouts = append(rollouts, rollout)
		}
	}
	return rollouts
}

// revert writes the scheme that replaces a condemned one. It does so also while changes are paused.
func (r *round) revert(n *node) {
	bad := n.last()
	if bad.GetOutcome() != rolledBack || r.crowded(n, plan.Node.OnTrial) {
		return
	}
	back := n.wayBack()
	scheme := proto.CloneOf(back.Scheme)
	if scheme.Basis == nil {
		scheme.Basis = &kaisov1.SchemeBasis{}
	}
	// Otherwise the planner would take the devices for new, and overrule the hold.
	scheme.Basis.Devices = bad.Scheme.Basis.GetDevices()
	r.write(n, &kaisov1.SchemeChange{
		Scheme: scheme, Policies: back.Policies, Outcome: onTrial, Cause: fmt.Sprintf("a rollback to version %d", back.Scheme.Version),
	})
	n.History.Trial = &kaisov1.SchemeTrial{Before: n.baseline(), Exempt: true}
}

// Condemned returns the latest change that was rolled back, or nil.
func Condemned(history *kaisov1.SchemeHistory) *kaisov1.SchemeChange {
	for _, change := range slices.Backward(history.GetChanges()) {
		if change.Outcome == rolledBack {
			return change
		}
	}
	return nil
}

// held tells whether a rollback still keeps a node from a scheme for these forms. A newer policy ends that, and
// so does data that has outgrown its tier, unless the remedy is what was rolled back.
func (r *round) held(n *node, forms generations) bool {
	if r.since(n.History.GetHeldUntil()) >= 0 {
		return false
	}
	condemned := Condemned(n.History)
	if n.advice.Outgrown && maps.Equal(forms, n.standing) && !plan.SameLevels(n.advice.Scheme, condemned.GetScheme()) {
		return false
	}
	return maps.Equal(forms, n.adopted()) || maps.Equal(forms, condemned.GetPolicies())
}

// pardon ends the hold after a rollback that has not helped. A load often slows by itself, as its data grows or
// its compactions catch up with it, and just then the node's own scheme changes. A policy waits for its operator.
func (r *round) pardon(n *node, after *kaisov1.LoadSample) {
	history := n.History
	if r.since(history.GetHeldUntil()) < 0 && history.Rollbacks <= mostPardons && n.loaded() && !hurts(after, history.Trial.Before) &&
		maps.Equal(Condemned(history).GetPolicies(), n.adopted()) {
		r.editHistory(n).HeldUntil = nil
	}
}
