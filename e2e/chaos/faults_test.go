package chaos

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// nemesis breaks a cluster. Each of its faults returns once it has really happened, and gives its undoing.
type nemesis struct {
	*rig.Cluster
	t      *testing.T
	random *rand.Rand
}

type fault struct {
	name   string
	inject func(n nemesis, victim *rig.Agent) (undo func())
}

// agentFaults strike one process, so they can come on top of another fault.
var agentFaults = []fault{
	{"SIGKILL", nemesis.kill},
	{"SIGSTOP", nemesis.pause},
	{"power cut", nemesis.cutPower},
}

var allFaults = append(slices.Clone(agentFaults),
	fault{"power cut of all", nemesis.cutAllPower},
	fault{"one-way partition", nemesis.cutOneWay},
	fault{"two-way partition", nemesis.cutBothWays},
	fault{"clients cut off", nemesis.cutClients},
)

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// victim is the leader of some shard, as of a moment ago. A node leads some shards and follows in others.
func (n nemesis) victim() *rig.Agent {
	shard := pick(n.random, n.Shards(keyspace))
	if leader := n.Agent(shard.GetLeaderNodeId()); leader != nil {
		return leader
	}
	return n.Agent(shard.GetReplicaNodeIds()[0])
}

// others returns every other agent, in random order.
func (n nemesis) others(agent *rig.Agent) []*rig.Agent {
	others := slices.DeleteFunc(slices.Clone(n.Agents), func(a *rig.Agent) bool { return a == agent })
	n.random.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	return others
}

func (n nemesis) requireRunning(agent *rig.Agent) {
	if !agent.Running() {
		n.t.Fatalf("%s ended by itself", agent.Name)
	}
}

func (n nemesis) kill(victim *rig.Agent) func() {
	n.requireRunning(victim)
	victim.Kill()
	return victim.Start
}

func (n nemesis) pause(victim *rig.Agent) func() {
	n.requireRunning(victim)
	victim.Pause()
	return victim.Resume
}

func (n nemesis) cutPower(victim *rig.Agent) func() {
	n.requireRunning(victim)
	victim.CutPower(n.random.Uint64())
	return victim.Start
}

func (n nemesis) cutAllPower(*rig.Agent) func() {
	for _, agent := range n.Agents {
		n.pause(agent) // So that none gains time to sync while the others lose their power.
	}
	for _, agent := range n.Agents {
		n.cutPower(agent)
	}
	return n.Start
}

// cutOneWay leaves the victim mute or deaf, to all of the others or to all but one.
func (n nemesis) cutOneWay(victim *rig.Agent) func() {
	mute := n.random.IntN(2) == 0
	return n.partition(func() {
		for _, other := range n.others(victim)[n.random.IntN(2):] {
			if mute {
				n.Cut(victim, other)
			} else {
				n.Cut(other, victim)
			}
		}
	})
}

// cutBothWays isolates the victim, or leaves it one peer, which is either a bridge or on its side.
func (n nemesis) cutBothWays(victim *rig.Agent) func() {
	others := n.others(victim)
	near, far := []*rig.Agent{victim}, others[1:]
	switch n.random.IntN(4) {
	case 0:
	case 1:
		near = append(near, others[0])
	default:
		far = others
	}
	return n.partition(func() {
		for _, a := range near {
			for _, b := range far {
				n.Cut(a, b)
				n.Cut(b, a)
			}
		}
	})
}

// cutClients loses answers as well as requests, so that clients resend writes that were applied.
func (n nemesis) cutClients(victim *rig.Agent) func() {
	routes := kaisov1.NewRouteServiceClient(victim.Dial())
	return n.partition(func() {
		n.CutClients(victim)
		// The victim may no longer lead, and so get no other call.
		go func() { _, _ = routes.GetRoutes(n.t.Context(), &kaisov1.GetRoutesRequest{}) }()
	})
}

func (n nemesis) partition(cut func()) func() {
	before := n.Held()
	cut()
	rig.Eventually(n.t, "the partition to hold something back", func() error {
		if n.Held() == before {
			return errors.New("nothing crossed it")
		}
		return nil
	})
	return n.Heal
}
