package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// Unless it is set, a trial lasts trialPerNode for each node of the cluster, within these bounds.
	trialPerNode                = time.Second
	shortestTrial, longestTrial = 3 * time.Second, 2 * time.Minute
	// While its files are moving, a trial lasts up to this many times as long.
	trialsWhileMoving = 3
	// A scheme is watched on after its trial, until its files have been in place for this many trials.
	trialsWatched               = 4
	shortestWatch, longestWatch = 30 * time.Second, time.Hour
	// Harm must last for this long, and for half a trial. Reports that far apart share no call.
	shortestHarm = 5 * time.Second
	// patience is how long a node may be down, or refuse its scheme, before its trial fails.
	patience = 30 * time.Second
)

func (r *round) trialPeriod() time.Duration {
	return cmp.Or(r.TrialPeriod, min(max(time.Duration(len(r.nodes))*trialPerNode, shortestTrial), longestTrial))
}

// gone tells whether a node is down, and not just between two leases.
func (r *round) gone(n *node) bool {
	return !n.Live && r.UnchangedFor(n.Node, patience) && r.Now.Sub(r.Elected) >= patience
}

func (n *node) devicesChanged() bool {
	return n.advice.Scheme != nil && n.Scheme != nil && n.advice.Scheme.Basis.GetDevices() != n.Scheme.Basis.GetDevices()
}

// review takes a node's trial one step further.
func (r *round) review(n *node) {
	trial, last := n.History.GetTrial(), n.last()
	switch {
	case trial == nil:
	case r.gone(n) && last.Outcome == onTrial:
		r.fail(n, "the node went down")
	case r.gone(n):
		r.editHistory(n).Trial = nil
	case !n.Live:
	case n.devicesChanged():
		r.conclude(n, "not measured, since the node's devices changed")
	case n.InForce().GetVersion() < last.Scheme.Version:
		if why := cmp.Or(strings.Join(n.Report.GetProblems(), "; "), n.Report.GetSickness()); why != "" && r.since(last.WrittenAt) >= patience {
			r.fail(n, "the node did not take it: "+why)
		}
	case trial.Before == nil:
		r.conclude(n, "not measured, since the node had too few calls")
	case n.Sick():
		r.fail(n, "the node fell sick: "+n.Report.Sickness)
	default:
		r.measure(n)
	}
}

func (r *round) measure(n *node) {
	if n.History.Trial.InForceAt == nil {
		r.editHistory(n).Trial.InForceAt = timestamppb.New(r.Now)
	}
	if n.tooEarly() {
		return
	}
	after := n.sample()
	if n.History.Trial.SettledAt == nil && !moving(after) {
		r.editHistory(n).Trial.SettledAt = timestamppb.New(r.Now)
	}
	trial, period := n.History.Trial, r.trialPeriod()
	if hurts(trial.Before, after) && !r.exempt(n) {
		if trial.HurtingSince == nil {
			r.editHistory(n).Trial.HurtingSince = after.Calls.Until
		} else if after.Calls.Until.AsTime().Sub(trial.HurtingSince.AsTime()).Abs() >= max(shortestHarm, period/2) {
			r.fail(n, "it hurt: "+comparison(trial.Before, after))
		}
		return
	}
	if trial.HurtingSince != nil {
		r.editHistory(n).Trial.HurtingSince = nil
	}
	age, settled := r.since(trial.InForceAt), trial.SettledAt != nil
	if age >= trialsWhileMoving*period || age >= period && settled {
		if trial.Exempt && n.OnTrial() && settled && !moving(after) {
			r.pardon(n, after)
		}
		r.pass(n, comparison(trial.Before, after))
	}
	watched := age >= longestWatch || settled && r.since(trial.SettledAt) >= max(shortestWatch, trialsWatched*period)
	if n.last().Outcome == kept && (watched || r.exempt(n)) {
		if history := r.editHistory(n); !r.exempt(n) {
			history.Rollbacks = 0
		}
		n.History.Trial = nil
	}
}

func (r *round) exempt(n *node) bool {
	return n.History.Trial.Exempt || n.wayBack() == nil || slices.ContainsFunc(r.rolloutsOf(n), (*kaisov1.Rollout).GetForced)
}

// pass lets the next wave go ahead.
func (r *round) pass(n *node, verdict string) {
	if n.last().Outcome != onTrial {
		return
	}
	last := r.editLast(n)
	last.Outcome, last.Verdict = kept, verdict
	for _, rollout := range r.rolloutsOf(n) {
		r.editRollout(rollout.Name).Passed++
	}
}

// conclude keeps a scheme, and stops watching it.
func (r *round) conclude(n *node, verdict string) {
	r.pass(n, verdict)
	r.editHistory(n).Trial = nil
}

func (r *round) fail(n *node, verdict string) {
	if r.exempt(n) {
		r.conclude(n, verdict)
	} else {
		r.condemn(n, verdict)
	}
}
