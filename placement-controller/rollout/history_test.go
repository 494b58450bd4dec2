package rollout

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestEachRollbackOfANodeGoesFurtherBack(t *testing.T) {
	const changes = 4
	f := newFleet(t, 1, 1, 0)
	for rate := range uint64(changes) {
		f.Policies["p"] = &kaisov1.TierPolicy{Name: "p", MigrationBytesPerSecond: rate + 1}
		f.run(5)
	}
	for want := changes - 1; want >= 0; want-- {
		f.commit(RollBackNode(f.Cluster, "n00", f.Nodes["n00"].Scheme.Version))
		f.run(5)
		if got := f.agents["n00"].inForce.MigrationBytesPerSecond; got != uint64(want) {
			t.Fatalf("it went back to change %d; want %d", got, want)
		}
	}
	if _, err := RollBackNode(f.Cluster, "n00", f.Nodes["n00"].Scheme.Version); err == nil {
		t.Error("it went back from its first scheme")
	}
}

func TestHistoryOfLargeSchemesFitsInEtcdAndKeepsAWayBack(t *testing.T) {
	f := newFleet(t, 1, 1, 8)
	proposed := f.agents["n00"].proposed
	for id := range uint64(1000) {
		proposed.Keyspaces = append(proposed.Keyspaces, &kaisov1.KeyspaceScheme{KeyspaceId: id + 1, Levels: proposed.Levels})
	}
	f.Policies["p"] = harmless()
	for range maxHistory {
		f.Policies["p"] = proto.CloneOf(f.Policies["p"])
		f.Policies["p"].MigrationBytesPerSecond++
		f.run(8)
	}
	if bytes := size.Bytes(proto.Size(f.Nodes["n00"].History)); bytes > 260*size.KiB {
		t.Errorf("the history takes %s", bytes)
	}
	f.Policies["p"] = harmful()
	f.run(15)
	f.expect(1, 0)
	f.expectState(halted, "it hurt")
}

func TestRolloutEndsAfterAnyHistory(t *testing.T) {
	const nodes = 6
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			f, random := newFleet(t, nodes, 3, 8), rand.New(rand.NewPCG(seed, 0))
			f.remembers = seed%2 == 0
			for range 60 {
				f.Revision++
				f.disturb(random, name(random.IntN(nodes)))
				f.run(random.IntN(12))
				Statuses(f.Cluster, f.advice)
			}
			f.commit(SetPaused(f.Cluster, "", false))
			for _, a := range f.agents {
				a.down, a.refuses, a.proposed.LogTier = false, false, "fast"
			}
			f.run(120)
			f.Revision++
			f.Policies["p"] = harmless()
			f.Policies["p"].Priority = 1
			for id := range f.agents {
				f.commit(SetPaused(f.Cluster, id, false))
			}
			f.run(120)
			f.expect(nodes, 0)
			f.expectState(complete, "")
		})
	}
}

// disturb does one thing that an operator or a node might. A command may be refused.
func (f *fleet) disturb(random *rand.Rand, id string) {
	a, either := f.agents[id], random.IntN(2) == 0
	attempt := func(changes Changes, _ error) { f.commit(changes, nil) }
	actions := []func(){
		func() { f.Policies["p"] = harmless() },
		func() { f.Policies["p"] = harmful() },
		func() { delete(f.Policies, "p") },
		func() { a.down = either },
		func() { a.refuses = either },
		func() { a.fastBytes++ },
		func() { a.callers = float64(8 * random.IntN(2)) },
		func() { a.proposed.LogTier = []string{"fast", "slow"}[random.IntN(2)] },
		func() { attempt(SetPaused(f.Cluster, id, false)) },
		func() { attempt(SetPaused(f.Cluster, "", either && random.IntN(2) == 0)) },
		func() { attempt(RollBackNode(f.Cluster, id, f.Nodes[id].Scheme.GetVersion())) },
		func() { attempt(RollBackPolicy(f.Cluster, "p")) },
		func() { attempt(Resume(f.Cluster, "p", either)) },
	}
	actions[random.IntN(len(actions))]()
}
