package sick

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// replicasOn gives the IDs of a node's voters, by shard.
func replicasOn(c *rig.Cluster, keyspace string, agent *rig.Agent) map[uint64]uint64 {
	ids := map[uint64]uint64{}
	for _, shard := range c.Shards(keyspace) {
		for _, member := range shard.GetMembers() {
			if member.GetNodeId() == agent.ID && !member.GetLearner() && member.GetProblem() == "" {
				ids[shard.GetShardId()] = member.GetReplicaId()
			}
		}
	}
	return ids
}

// withSecondDisk returns a cluster whose first agent has two devices in its slow tier.
func withSecondDisk(t *testing.T, agents int) (c *rig.Cluster, o operator, disk string) {
	c = rig.New(t, rig.Options{Agents: agents, Faults: true})
	o = operator{t, c.Agents[0]}
	disk = o.newFolder("disk")
	slow := o.agent.Config["tiers"].([]any)[1].(map[string]any)
	slow["devices"] = append(slow["devices"].([]any), map[string]any{"path": disk, "capacity": "1GiB"})
	c.Start()
	c.Apply("TierPolicy", "slow", allOnSlow)
	return c, o, disk
}

func awaitFailed(c *rig.Cluster, o operator) {
	o.Helper()
	awaitStatus(o.T, c, o.agent, "the device to be given up", func(s *kaisov1.NodeStatus) bool {
		return s.GetSickness() == "" && s.GetStorage().GetTiers()[1].GetDevices()[1].GetState() == kaisov1.DeviceState_DEVICE_STATE_FAILED
	})
}

func TestOnlyTheReplicasOnAFailedDeviceAreRebuilt(t *testing.T) {
	t.Parallel()
	c, o, disk := withSecondDisk(t, 3)
	keyspace := createKeyspace(c, "k", `initialSplits: ["16", "32", "48"]`)
	writeAll(t, keyspace, 0)
	var before map[uint64]uint64
	rig.Eventually(t, "four replicas on the node", func() error {
		if before = replicasOn(c, "k", o.agent); len(before) != 4 {
			return fmt.Errorf("it has %v", before)
		}
		return nil
	})
	lost := o.device(disk).Replicas
	if lost == 0 || lost == 4 {
		t.Fatalf("the device has %d of 4 replicas", lost)
	}

	rig.Must(t, o.agent.Faults.Fail(disk))
	writeAll(t, keyspace, 1)
	awaitFailed(c, o)
	awaitRebuilt := func() {
		t.Helper()
		rig.Eventually(t, "the lost replicas, and no others, to have new IDs", func() error {
			now, rebuilt := replicasOn(c, "k", o.agent), uint64(0)
			for shard, id := range now {
				if id != before[shard] {
					rebuilt++
				}
			}
			if len(now) != len(before) || rebuilt != lost {
				return fmt.Errorf("%v became %v, with %d lost", before, now, lost)
			}
			return nil
		})
	}
	awaitRebuilt()

	o.agent.CutPower(1)
	c.Start()
	lead(t, c, "k", o.agent)
	readAll(t, keyspace, 1)
	awaitRebuilt()
	o.run("remove", disk)
	writeAll(t, keyspace, 2)
}

func TestAnOnlyCopyOnAFailedDeviceIsKeptAndComesBackWithIt(t *testing.T) {
	t.Parallel()
	c, o, disk := withSecondDisk(t, 1)
	keyspace := createKeyspace(c, "k", `initialSplits: ["16", "32", "48"]`)
	writeAll(t, keyspace, 0)

	o.agent.CutPower(1)
	rig.Must(t, o.agent.Faults.Fail(disk))
	c.Start()
	awaitFailed(c, o)
	lost := int(o.device(disk).Replicas)
	rig.Eventually(t, "the other shards to serve", func() error {
		shards := c.Shards("k")
		led := slices.DeleteFunc(slices.Clone(shards), func(s *kaisov1.ShardStatus) bool { return s.GetLeaderNodeId() == "" })
		if lost == 0 || len(led) != 4-lost || !strings.Contains(o.agent.Log(), "lost with its device") {
			return fmt.Errorf("%d are lost, and the shards are %v", lost, shards)
		}
		return nil
	})
	o.isRefused("only copy", "remove", disk)
	o.isRefused("Input/output error", "undrain", disk)

	rig.Must(t, o.agent.Faults.Heal())
	o.run("undrain", disk)
	readAll(t, keyspace, 0)
	writeAll(t, keyspace, 1)
}
