package repair

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/access"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestShardsThatLostTheirMajority(t *testing.T) {
	c := start(t, rig.Options{Agents: 3})
	shard, lone := c.create("k", 3, ""), c.create("lone", 1, "")
	gone := c.Agent(lone.ReplicaNodeIds[0])
	others := slices.DeleteFunc(slices.Clone(c.Agents), func(a *rig.Agent) bool { return a == gone })
	survivor, lost := others[0], []*rig.Agent{gone, others[1]}
	c.scrubAll(shard)
	c.run(2, fmt.Sprint("recover shards --accept-loss ", shard.ShardId), "needs no recovery")

	survivor.Stop()
	c.put(c.Keyspace("k"), []byte("late"), "only the others have it")
	for _, agent := range lost {
		agent.Stop()
	}
	survivor.Start()
	c.await(2, "recover shards", "starts again on "+survivor.Name, "are given up", "--allow-empty", "nothing was changed")
	if now := c.Shards("k")[0]; now.Epoch != shard.Epoch || strings.Contains(now.Step, "starting again") {
		t.Fatalf("without consent, the shard is %v", now)
	}
	c.run(0, "recover shards --allow-empty --accept-loss", "ALL keys are lost",
		fmt.Sprintf("shard/%d recovered", shard.ShardId), fmt.Sprintf("shard/%d recovered", lone.ShardId))
	c.put(c.Keyspace("k"), []byte("after"), "new")
	c.put(c.Keyspace("lone"), []byte("after"), "new")

	// The old members come back with a majority of the old group, and a write that the new one lacks.
	c.Start()
	for _, agent := range lost {
		c.awaitRebuilt(shard, agent)
	}
	survivor.Kill()
	keyspace := c.Keyspace("k")
	rig.Must(t, c.read(keyspace))
	_, err := keyspace.Get(t.Context(), []byte("after"))
	rig.Must(t, err)
	if _, err := keyspace.Get(t.Context(), []byte("late")); !errors.Is(err, kaiso.ErrNotFound) {
		t.Errorf("the write that was given up reads with %v", err)
	}
}

func TestEtcdThatLostItsData(t *testing.T) {
	c := start(t, rig.Options{Agents: 4, Secure: true, ControllerFlags: []string{"--create-default-keyspace", "--default-replicas", "3"}})
	c.create("k", 3, "defaultTTL: 720h, groups: {delimiter: /, fields: 1}")
	c.run(0, "shard split key-100 --keyspace k")
	c.Apply("Keyspace", "old", "replicas: 3")
	c.run(0, "keyspace delete old")
	c.Apply("Keyspace", "waiting", "replicas: 5")
	reader := c.NewToken("reader")
	c.Grant("token:reader", access.Read, "k")
	before, dead := c.Status(), c.Agents[3]
	c.run(0, "recover etcd --accept-loss", "was left as it is")

	// The controller founds a new cluster in the empty etcd, which no agent joins.
	dead.Kill()
	c.Etcd.Wipe()
	rig.Eventually(t, "a new cluster", func() error {
		if id := c.Status().ClusterId; id == before.ClusterId || id == "" {
			return errors.New("there is none")
		}
		return nil
	})
	c.Agents[0].Stop()
	c.Agents[0].Start()
	rig.Must(t, c.read(c.Keyspace("k")))
	c.run(2, "recover etcd", "keyspace/k (ID", "these are lost: policies", dead.Name+" does not answer", "nothing was changed")
	c.await(0, "recover etcd --accept-loss --controller "+c.Controllers[0].Endpoint)

	after := c.Status()
	same := func(a, b *kaisov1.KeyspaceRecord) bool {
		return a.Id == b.Id && proto.Equal(a.Keyspace, b.Keyspace) && (a.PurgeAt == nil) == (b.PurgeAt == nil)
	}
	if after.ClusterId != before.ClusterId || !slices.EqualFunc(after.Keyspaces, before.Keyspaces, same) || len(after.Nodes) != 4 || !after.SchemesPaused {
		t.Fatalf("the cluster was %v, and is %v", before, after)
	}
	c.await(0, "access list", "token:reader")
	c.await(0, "shard split key-050 --keyspace k")
	c.Apply("Keyspace", "new", "")
	made := c.AwaitShards("new", 1)[0]
	for _, shard := range before.Shards {
		if made.ShardId <= shard.ShardId+1000 || made.KeyspaceId <= shard.KeyspaceId+1000 {
			t.Errorf("the IDs of %v are not well past those of %v", made, shard)
		}
	}
	c.put(c.Keyspace("new"), []byte("a"), "b")
	rig.Must(t, c.read(c.Client(reader).Keyspace("k")))
	c.await(0, "node remove "+dead.Name)
	if shards := c.AwaitShards("k", 3); len(shards) != 3 {
		t.Errorf("the shards are %v", shards)
	}
}
