package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/etcdschema"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// fleet is a cluster with the keyspace "k", under a load of writes.
type fleet struct {
	*rig.Cluster
	client
	writes *load
}

func startFleet(t *testing.T, options rig.Options, spec string) *fleet {
	t.Parallel()
	f := &fleet{Cluster: rig.Start(t, options)}
	f.client = client{t, strings.Join(f.Endpoints(), ",")}
	f.Apply("Keyspace", "k", spec)
	f.writes = startPacedLoad(t, f.Keyspace("k"), 2, 5*time.Millisecond)
	f.writes.awaitMore(200)
	return f
}

// join starts one more agent.
func (f *fleet) join() *rig.Agent {
	agent := f.AddAgent()
	f.Start()
	f.endpoint += "," + agent.Endpoint
	return agent
}

func (f *fleet) allBut(agent *rig.Agent) []*rig.Agent {
	return slices.DeleteFunc(slices.Clone(f.Agents), func(a *rig.Agent) bool { return a == agent })
}

// awaitOn waits until each shard has a leader, no step, and voters on just these agents.
func (f *fleet) awaitOn(agents ...*rig.Agent) {
	f.t.Helper()
	rig.Eventually(f.t, "the replicas to settle", func() error {
		for _, shard := range f.Shards("k") {
			missing := slices.ContainsFunc(agents, func(a *rig.Agent) bool { return !slices.Contains(shard.ReplicaNodeIds, a.ID) })
			if missing || len(shard.Members) != len(agents) || shard.LeaderNodeId == "" || shard.Step != "" {
				return fmt.Errorf("one shard is %v", shard)
			}
		}
		return nil
	})
}

// verify shows that writes go on, and that none was lost.
func (f *fleet) verify() {
	f.t.Helper()
	f.writes.awaitMore(20)
	f.writes.stop()
	f.writes.verify(f.Keyspace("k"))
}

func (f *fleet) records() etcdschema.Snapshot {
	f.t.Helper()
	snapshot, err := etcdschema.List(f.t.Context(), f.Etcd.Client, etcdschema.Root)
	must(f.t, err)
	return snapshot
}

func TestDrainAndRemove(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 3}, "replicas: 3, initialSplits: [key-3]")
	leaving := f.Agents[0]
	f.kaiso("node", "remove", "agent-1").exits(2, "still holds 2 replicas", "kaiso node drain")
	f.kaiso("node", "drain", "agent-9").exits(2, `no node has the name or ID "agent-9"`)
	f.kaiso("node", "drain", "agent-1", "--wait-limit", "1s").exits(2, "replicas left: 2", "no other node can take a replica")
	requireTexts(t, f.kaiso("status").exits(0), "up, draining")
	f.kaiso("node", "undrain", "agent-1").exits(0)
	if f.Status().Nodes[0].Draining {
		t.Fatal("it is still draining")
	}

	draining := f.kaiso("node", "drain", "agent-1", "--wait")
	f.join()
	requireTexts(t, draining.exits(0), "node/agent-1 drained")
	f.awaitOn(f.Agents[1:]...)
	requireTexts(t, f.kaiso("node", "remove", "agent-1").exits(0), "node/agent-1 removed")
	for range 2 {
		if status := leaving.Wait(); status != 2 || !strings.Contains(leaving.Log(), "was removed for good") {
			t.Fatalf("the removed agent ended with %d", status)
		}
		leaving.Launch()
	}
	leaving.Wait()
	if nodes := f.Status().Nodes; len(nodes) != 3 {
		t.Errorf("the nodes are %v", nodes)
	}
	f.verify()
}

func TestRepairReplacesANodeThatStaysDown(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 3, ControllerFlags: []string{"--repair-after", "2s"}}, "replicas: 3")
	f.join()
	gone := f.Agent(f.AwaitShards("k", 3)[0].LeaderNodeId)
	gone.Kill()
	f.awaitOn(f.allBut(gone)...)

	// It comes back to find that it was replaced, and frees its copy.
	gone.Start()
	eventually(t, "the old replica to go", func() bool {
		records := f.records()
		return etcdschema.Presences.Key(gone.ID).In(records) != nil && len(etcdschema.Replicas.Of(gone.ID).In(records)) == 0
	})
	f.Agent(f.Shards("k")[0].ReplicaNodeIds[0]).Kill() // Now the new replica is needed for a majority.
	f.verify()
}

func TestLostReplicaIsRebuiltOnItsNode(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 3}, "replicas: 3")
	damaged := f.Agents[2]
	damaged.Kill()
	manifests, err := filepath.Glob(filepath.Join(filepath.Dir(damaged.Fast), "*", "*", "MANIFEST-*"))
	if err != nil || len(manifests) == 0 {
		t.Fatalf("found %v, %v", manifests, err)
	}
	for _, path := range manifests {
		must(t, os.Remove(path))
	}
	damaged.Start()
	eventually(t, "a new replica", func() bool {
		return slices.ContainsFunc(f.Shards("k")[0].Members, func(m *kaisov1.MemberStatus) bool { return m.ReplicaId > 3 })
	})
	f.awaitOn(f.Agents...)
	f.Agents[0].Kill()
	f.verify()
}

func TestRemoveRefusesToLoseData(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 3}, "replicas: 3")
	f.Apply("Keyspace", "lone", "")
	holder := f.Agent(f.AwaitShards("lone", 1)[0].LeaderNodeId)
	f.join()
	holder.Stop()
	eventually(t, "the node to be down", func() bool { return f.Shards("lone")[0].LeaderNodeId == "" })
	f.AwaitShards("k", 3)
	f.kaiso("node", "remove", holder.Name).exits(2, "could lose data", "keyspace lone")

	f.kaiso("keyspace", "delete", "lone", "--grace", "0").exits(0)
	eventually(t, "the removal", func() bool { return f.kaiso("node", "remove", holder.Name).wait() == 0 })
	f.awaitOn(f.allBut(holder)...)
	f.verify()
}

func TestReplicaCountChanges(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 5}, "replicas: 1")
	first := f.Agent(f.AwaitShards("k", 1)[0].LeaderNodeId)
	f.Apply("Keyspace", "k", "replicas: 5")
	f.awaitOn(f.Agents...)
	first.Kill()
	f.Apply("Keyspace", "k", "replicas: 1")
	f.AwaitShards("k", 1)
	f.verify()
}

func TestMoveOutlivesItsController(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 3, Controllers: 2, Proxies: true}, "replicas: 3")
	shard, target := f.AwaitShards("k", 3)[0], f.join()
	f.Isolate(target) // The move cannot end yet.
	f.kaiso("shard", "move", fmt.Sprint(shard.ShardId), "--from", "agent-1", "--to", target.Name, "--wait-limit", "1ms").exits(2, "not done")
	eventually(t, "a learner", func() bool {
		return strings.Contains(f.kaiso("status").exits(0), "filling the learner on "+target.Name)
	})

	elected := etcdschema.Cluster.In(f.records()).ControllerEndpoint
	f.Controllers[slices.IndexFunc(f.Controllers, func(c *rig.Controller) bool { return c.Endpoint == elected })].Kill()
	f.Heal()
	f.awaitOn(f.Agents[1:]...)
	requireTexts(t, f.kaiso("shard", "lead", fmt.Sprint(shard.ShardId), target.Name).exits(0), "led by "+target.Name)
	f.verify()
}

func TestPausedAgentSeesWhatWasCompacted(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 3}, "replicas: 3")
	f.Apply("Keyspace", "brief", "replicas: 3")
	f.AwaitShards("brief", 3)
	paused := f.Agents[2]
	paused.Pause()
	eventually(t, "its lease to end", func() bool { return f.Status().Nodes[2].State == kaisov1.NodeState_NODE_STATE_DOWN })
	f.endpoint = f.Agents[0].Endpoint
	f.kaiso("keyspace", "delete", "brief", "--grace", "0").exits(0)
	f.kaiso("shard", "split", "key-3", "--keyspace", "k").exits(0)
	_, err := f.Etcd.Client.Compact(t.Context(), f.records().Revision, clientv3.WithCompactPhysical())
	must(t, err)

	paused.Resume()
	rig.Eventually(t, "it to hold both halves, and nothing else", func() error {
		records := f.records()
		replicas := etcdschema.Replicas.Of(paused.ID).In(records)
		for name := range etcdschema.Shards.In(records) {
			if replicas[name] == nil || len(replicas) != 2 {
				return fmt.Errorf("it has %v", replicas)
			}
		}
		return nil
	})
	f.verify()
}

func TestLosingEveryLeaseMovesNoData(t *testing.T) {
	f := startFleet(t, rig.Options{Agents: 4, Controllers: 2, ControllerFlags: []string{"--repair-after", "1s"}}, "replicas: 3")
	before := f.AwaitShards("k", 3)[0]
	for range 3 {
		leases, err := f.Etcd.Client.Leases(t.Context())
		must(t, err)
		for _, lease := range leases.Leases {
			_, _ = f.Etcd.Client.Revoke(t.Context(), lease.ID) // Its holder may have been quicker.
		}
		eventually(t, "everyone's return", func() bool {
			records := f.records()
			return len(etcdschema.Presences.In(records)) == 4 && len(etcdschema.Candidates.In(records)) == 2
		})
	}
	if after := f.AwaitShards("k", 3)[0]; after.Epoch != before.Epoch || after.Step != "" {
		t.Errorf("the shard was %v, and is %v", before, after)
	}
	f.verify()
}
