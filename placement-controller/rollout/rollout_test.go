package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestCanaryThenGrowingWaves(t *testing.T) {
	for replicas, want := range map[int][]int{1: {1, 4, 15, 15, 15, 10}, 3: {1, 4, 15}, 5: {1, 4, 15}} {
		f := newFleet(t, 60, replicas, 8)
		f.Policies["p"] = harmless()
		f.run(3)
		f.expect(1, 0)
		if status := f.expectState(progressing, "on trial"); status.Nodes != 60 || status.UpdatedNodes != 1 || status.TrialNodes != 1 {
			t.Errorf("the canary shows as %v", status)
		}
		f.run(90)
		f.expect(60, 0)
		f.expectState(complete, "")
		if !slices.Equal(f.waves[:len(want)], want) {
			t.Errorf("with %d replicas the waves are %v; want %v first", replicas, f.waves, want)
		}
	}
}

func TestLargeFleetIsPlannedInTurns(t *testing.T) {
	const nodes = 2*maxAdvised + 1
	f := newFleet(t, nodes, 3, 0)
	f.remembers = true
	f.run(10)
	f.agents[name(nodes-1)].proposed.LogTier = "slow"
	f.Policies["p"] = harmless()
	f.run(30)
	f.expect(nodes, 1)
}

func TestIdleNodesWaitForNoTrial(t *testing.T) {
	f := newFleet(t, 3, 3, 0)
	f.Policies["p"] = harmless()
	f.run(4)
	f.expect(3, 0)
	delete(f.Policies, "p")
	f.run(5)
	if f.expect(0, 0); len(f.Rollouts) > 0 {
		t.Errorf("a deleted policy leaves %v", f.Rollouts)
	}
}

func TestHarmHaltsARolloutAtItsCanary(t *testing.T) {
	f := newFleet(t, 12, 3, 0)
	f.Policies["p"] = harmless()
	f.run(20)
	f.agents["n07"].callers = 8
	f.run(5)
	f.Policies["p"] = harmful()
	f.run(5)
	f.expect(12, 1)
	f.expectNext("n07", "seems to hurt")
	f.run(6)
	f.expectState(halted, "node n07 was rolled back: it hurt: 8000 calls/s at 1ms before it, and 800 calls/s at 10ms with it")
	written := len(f.waves)
	f.run(3600)
	if f.expect(12, 0); len(f.waves) != written {
		t.Errorf("it was tried again: %v", f.waves)
	}
	if pending, final := Pending(f.Cluster, nil, []*kaisov1.Resource{resource.OfTierPolicy(harmful())}); !final || !strings.Contains(pending[0], "has stopped") {
		t.Errorf("applying it again says %q", pending)
	}

	f.commit(Resume(f.Cluster, "p", false))
	f.run(20)
	f.expectState(halted, "it hurt")
	f.commit(Resume(f.Cluster, "p", true))
	f.run(30)
	f.expect(12, 12)
	f.commit(RollBackPolicy(f.Cluster, "p"))
	f.run(30)
	f.expect(12, 0)
	f.expectState(recalled, "an operator")
}

func TestMendedPolicyIsNotHeldBack(t *testing.T) {
	f := newFleet(t, 3, 3, 8)
	f.Policies["p"] = harmful()
	f.run(20)
	f.expect(0, 0)
	f.Policies["p"] = harmless()
	f.run(20)
	f.expect(3, 0)
}

func TestHarmAfterTheTrialIsStillRolledBack(t *testing.T) {
	f := newFleet(t, 1, 1, 8)
	f.Policies["p"] = harmless()
	f.run(10)
	f.expectState(complete, "")
	f.agents["n00"].inForce = &kaisov1.Scheme{Version: f.Nodes["n00"].Scheme.Version, LogTier: "slow", Levels: f.Nodes["n00"].Scheme.Levels}
	f.run(10)
	f.expect(0, 0)
	f.expectState(halted, "it hurt")
}

func TestNodesOwnChangeIsHeldForLongerEachTimeThatItHurts(t *testing.T) {
	f := newFleet(t, 3, 3, 8)
	f.agents["n01"].proposed.LogTier = "slow"
	f.run(20)
	f.expectNext("n01", "is held for another 9m")
	for _, step := range []struct{ seconds, tries int }{{570, 1}, {60, 2}, {1100, 2}, {120, 3}, {9000, 5}} {
		f.run(step.seconds)
		if history := f.Nodes["n01"].History; int(history.Rollbacks) != step.tries || len(history.Changes) > maxHistory {
			t.Fatalf("%+v: the history is %v", step, history)
		}
	}
	f.expect(0, 0)

	// A change of devices cannot wait, and has nothing to go back to.
	f.agents["n01"].fastBytes /= 2
	f.run(60)
	f.expect(0, 1)
}

func TestRollbackThatDoesNotHelpIsPardonedButNotForEver(t *testing.T) {
	for slowings, wantSlowLevels := range map[int]int{1: 1, mostPardons: 1, mostPardons + 1: 0} {
		f := newFleet(t, 1, 1, 8)
		a := f.agents["n00"]
		a.proposed.Levels[6].Tier, a.drag = "slow", 1
		// Just as the scheme comes, the load slows for causes of its own.
		for left, version := slowings, a.inForce.Version; f.Now.Before(time.Unix(1e9+300, 0)); f.run(1) {
			if left > 0 && a.inForce.Version != version && a.inForce.Levels[6].Tier == "slow" {
				left, version, a.drag = left-1, a.inForce.Version, 2*a.drag
			}
		}
		if condemned := Condemned(f.Nodes["n00"].History); condemned == nil {
			t.Fatalf("%d slowings brought no rollback", slowings)
		}
		f.expect(wantSlowLevels, 0)
	}
}

func TestRollbackIsNotJudgedWhileItsFilesMoveBack(t *testing.T) {
	f := newFleet(t, 1, 1, 8)
	a := f.agents["n00"]
	for a.proposed.LogTier = "slow"; Condemned(f.Nodes["n00"].History) == nil; {
		f.run(1)
	}
	a.drag, a.migrates = 10, 1e8
	f.run(60)
	f.expectNext("n00", "is held for another")
}

func TestHoldEndsWhenDataOutgrowsATierUnlessTheRemedyWasRolledBack(t *testing.T) {
	f := newFleet(t, 1, 1, 8)
	f.agents["n00"].proposed.LogTier = "slow"
	f.run(20)
	r := newRound(f.Cluster)
	n := r.byID["n00"]
	for _, c := range []struct {
		outgrown bool
		lastTier string
		held     bool
	}{{false, "slow", true}, {true, "fast", true}, {true, "slow", false}} {
		f.agents["n00"].proposed.Levels[6].Tier = c.lastTier
		if n.advice = (plan.Advice{Scheme: f.agents["n00"].proposed, Outgrown: c.outgrown}); r.held(n, nil) != c.held {
			t.Errorf("%+v does not hold", c)
		}
	}
	if n.standing = (generations{"other": 1}); !r.held(n, nil) {
		t.Error("advice for other forms of the policies ended the hold")
	}
}

func TestCanaryThatRefusesOrDiesHaltsTheRollout(t *testing.T) {
	for want, spoil := range map[string]func(*agent){
		"did not take it: no room": func(a *agent) { a.refuses = true },
		"went down":                func(a *agent) { a.down = true },
	} {
		f := newFleet(t, 3, 3, 8)
		f.Policies["p"] = harmless()
		f.run(1)
		spoil(f.agents["n00"])
		f.run(40)
		f.expectState(halted, want)
		f.agents["n00"].refuses, f.agents["n00"].down = false, false
		f.run(10)
		f.expect(0, 0)
	}
}

func TestNodeThatWasDownCatchesUp(t *testing.T) {
	f := newFleet(t, 3, 3, 8)
	f.agents["n00"].down = true
	f.Policies["p"] = harmless()
	f.run(40)
	f.expect(2, 0)
	f.expectState(complete, "")
	f.agents["n00"].down = false
	f.run(5)
	f.expect(3, 0)
}

func TestOperatorPausesAndRollsBack(t *testing.T) {
	f := newFleet(t, 3, 3, 8)
	if _, err := RollBackNode(f.Cluster, "n00", 1); err == nil || !strings.Contains(err.Error(), "no earlier scheme") {
		t.Errorf("rolling back a first scheme: %v", err)
	}
	f.commit(SetPaused(f.Cluster, "", true))
	f.Policies["p"] = harmless()
	f.run(20)
	f.expect(0, 0)
	f.expectState(progressing, "all schemes are paused")
	f.commit(SetPaused(f.Cluster, "", false))
	f.run(60)

	for range 2 {
		f.commit(RollBackNode(f.Cluster, "n00", 2))
		f.commit(RollBackNode(f.Cluster, "n01", 2))
		f.run(3600)
		f.expect(1, 0)
	}
	f.expectNext("n00", "the node is paused")
	f.commit(SetPaused(f.Cluster, "n00", false))
	f.run(5)
	f.expect(2, 0)
}

func TestNodeAheadOfARestoredEtcdGetsANewerVersion(t *testing.T) {
	f := newFleet(t, 1, 1, 0)
	f.agents["n00"].inForce = &kaisov1.Scheme{Version: 9, LogTier: "slow", Levels: f.agents["n00"].proposed.Levels}
	f.run(3)
	if f.expect(0, 0); f.agents["n00"].inForce.Version != 10 {
		t.Errorf("in force: %v", f.agents["n00"].inForce)
	}
}

func TestUnmetPolicyShowsItsReason(t *testing.T) {
	f := newFleet(t, 1, 1, 0)
	f.Policies["p"] = &kaisov1.TierPolicy{Name: "p", LogTier: "tape"}
	f.run(3)
	if unmet := Statuses(f.Cluster, nil)[0].Unmet; len(unmet) != 1 || !strings.Contains(unmet[0], `no tier "tape"`) {
		t.Errorf("got %q", unmet)
	}
}

func TestHarmIsToldFromAChangeOfLoad(t *testing.T) {
	sample := func(calls, micros, readShare, engineCallers float64) *kaisov1.LoadSample {
		return &kaisov1.LoadSample{Calls: &kaisov1.CallReport{CallsPerSecond: calls, MeanLatencyMicros: micros}, ReadShare: readShare, EngineCallers: engineCallers}
	}
	easy, atLimit, migrating := sample(1000, 200, 0.9, 0.1), sample(10_000, 2000, 0.9, 8), sample(5000, 4000, 0.9, 8)
	migrating.Calls.MigratedBytesPerSecond = 1e8
	for what, test := range map[string]struct {
		before, after *kaisov1.LoadSample
		harm          bool
	}{
		"the same callers get less done":        {atLimit, sample(5000, 4000, 0.9, 8), true},
		"a steady rate is served slowly":        {easy, sample(1000, 900, 0.9, 0.7), true},
		"calls all but stop":                    {atLimit, sample(2, 1e7, 0.9, 8), true},
		"a little slower":                       {atLimit, sample(8000, 2500, 0.9, 8), false},
		"slower while its files move":           {atLimit, migrating, false},
		"more callers":                          {easy, sample(8000, 900, 0.9, 4), false},
		"more callers at the node's limit":      {atLimit, sample(9800, 8000, 0.9, 32), false},
		"more callers at the processors' limit": {easy, sample(1000, 900, 0.9, 0.1), false},
		"fewer callers":                         {atLimit, sample(1000, 300, 0.9, 1), false},
		"a trickle that wakes sleeping shards":  {easy, sample(30, 900, 0.9, 0.01), false},
		"more of the calls write":               {atLimit, sample(5000, 4000, 0.6, 8), false},
		"the load ends":                         {atLimit, &kaisov1.LoadSample{ReadShare: 0.9}, false},
	} {
		if hurts(test.before, test.after) != test.harm {
			t.Errorf("%s: harm is not %v", what, test.harm)
		}
	}
}
