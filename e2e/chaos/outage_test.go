package chaos

import (
	"fmt"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestServingNeedsNeitherEtcdNorController(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: replicas})
	c.Apply("Keyspace", keyspace, grouped+", partitioning: hash, initialShards: 6")
	c.AwaitShards(keyspace, replicas)
	w := startWorkload(t, 1, newClients(t, c.Endpoints()))
	w.awaitProgress(20)

	// requireService has a new client learn the routes from one agent, and use every shard.
	requireService := func(when string, first *rig.Agent) {
		t.Helper()
		t.Log(when)
		client, err := kaiso.New(kaiso.Config{Endpoints: []string{first.Endpoint}, Timeout: rig.Patience})
		rig.Must(t, err)
		defer client.Close()
		for i := range 60 {
			key := fmt.Appendf(nil, "probe-%d", i)
			_, err := client.Keyspace(keyspace).Put(t.Context(), key, []byte(when))
			rig.Must(t, err)
			if entry, err := client.Keyspace(keyspace).Get(t.Context(), key); err != nil || string(entry.Value) != when {
				t.Fatalf("%s is %q: %v", key, entry.Value, err)
			}
		}
		w.awaitProgress(20)
	}
	a, b, third := c.Agents[0], c.Agents[1], c.Agents[2]
	c.Controllers[0].Kill()
	c.Etcd.Stop()
	requireService("with both down", a)

	a.Kill()
	a.Start()
	b.Kill()
	requireService("with a restarted agent in the majority", a)

	b.ChangeAddress()
	b.Start()
	a.Kill()
	requireService("with an agent at a new address in the majority", b)

	b.Kill()
	third.Kill()
	for _, agent := range c.Agents {
		agent.Start()
	}
	requireService("after all agents restarted", third)

	w.requireLinearizable()
	c.Etcd.Start()
	c.Start()
	requireEqualReplicas(t, c)
}

func TestWritesResumeAfterTheLeaderFails(t *testing.T) {
	// Only the soak, which has the machine to itself, holds the cluster to its promise.
	bound := time.Minute
	if soak {
		bound = 3 * time.Second
	} else {
		t.Parallel()
	}
	c := rig.Start(t, rig.Options{Agents: replicas})
	c.Apply("Keyspace", keyspace, grouped)
	data, writes := c.Keyspace(keyspace), int64(0)
	write := func() {
		t.Helper()
		result, err := data.Increment(t.Context(), []byte("writes"), 1)
		if writes++; err != nil || result.Counter != writes {
			t.Fatalf("write %d counted %d: %v", writes, result.Counter, err)
		}
	}
	n := nemesis{Cluster: c, t: t}
	for _, idle := range []time.Duration{0, 3 * time.Second} { // An idle shard sleeps.
		for _, f := range agentFaults[:2] {
			write()
			requireEqualReplicas(t, c)
			time.Sleep(idle)
			leader := currentLeader(t, c)
			began := time.Now()
			undo := f.inject(n, leader)
			write()
			took := time.Since(began)
			t.Logf("%s of a leader idle for %s: a write took %s", f.name, idle, took.Round(time.Millisecond))
			if took > bound {
				t.Errorf("that is over %s", bound)
			}
			undo()
		}
	}
}

// currentLeader finds the agent that serves linearizable reads of the only shard, since the status may lag.
func currentLeader(t *testing.T, c *rig.Cluster) (leader *rig.Agent) {
	t.Helper()
	rig.Eventually(t, "a leader", func() (err error) {
		leader = c.Agent(c.AwaitShards(keyspace, replicas)[0].GetLeaderNodeId())
		connection := leader.Dial()
		defer connection.Close()
		_, err = kaisov1.NewKeyValueServiceClient(connection).Get(t.Context(), &kaisov1.GetRequest{Keyspace: keyspace, Key: []byte("any")})
		return err
	})
	return leader
}
