package sick

import (
	"context"
	"errors"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// RocksDB would hold writes back from this many files in L0 on. The overflow takes so many more, nearly.
	stallingFiles, overflowFiles = 20, 120
	// Longer than an election, and than a device may stay silent.
	stallFor = 6 * time.Second
)

func level0Files(node *kaisov1.NodeStatus) (files uint32) {
	for _, tier := range node.GetStorage().GetTiers() {
		files += tier.GetLevelFiles()[0]
	}
	return files
}

func TestStoppedCompactionsHoldUpOnlyTheWritesOfTheBusyShard(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 3, Faults: true, AgentConfig: "engine: {memtableSize: 64KiB}"})
	busy, calm := createKeyspace(c, "busy", ""), createKeyspace(c, "calm", "")
	leader := c.Agents[0]
	// Balancing leaves a shard alone after a move, and of these two at least one is a move.
	for _, agent := range []*rig.Agent{c.Agents[1], leader} {
		lead(t, c, "busy", agent)
		lead(t, c, "calm", agent)
	}
	writeAll(t, busy, 0)
	for _, agent := range c.Agents {
		rig.Must(t, agent.Faults.StopCompaction())
	}

	// The load writes the values that are there, so it does not matter which of its calls apply.
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	heldUp := make(chan struct{}, 1)
	go func() {
		for number := 0; ctx.Err() == nil; number++ {
			call, cancel := context.WithTimeout(ctx, 2*time.Second)
			_, err := busy.Put(call, keyOf(number*5), valueOf(keyOf(number*5), 0))
			if refusal, refused := errors.AsType[*kaiso.Error](err); refused && refusal.Limit == "overflow" && len(heldUp) == 0 {
				heldUp <- struct{}{}
			}
			cancel()
		}
	}()
	awaitStatus(t, c, leader, "the overflow to fill and refuse writes", func(s *kaisov1.NodeStatus) bool {
		overflow := s.GetStorage().GetOverflow()
		return level0Files(s) >= stallingFiles+overflowFiles && overflow.GetReplicas() == 1 && overflow.GetStallSeconds() > 0 && len(heldUp) > 0
	})

	health := grpc_health_v1.NewHealthClient(leader.Dial())
	for until := time.Now().Add(stallFor); time.Now().Before(until); time.Sleep(200 * time.Millisecond) {
		readAll(t, busy, 0)
		_, err := calm.Increment(t.Context(), []byte("counter"), 1)
		rig.Must(t, err)
		rig.Must(t, checkHealth(t.Context(), health, serving))
		status := c.Status()
		for _, node := range status.GetNodes() {
			if node.GetState() != kaisov1.NodeState_NODE_STATE_UP || node.GetSickness() != "" {
				t.Fatalf("a node is not up and well: %v", node)
			}
		}
		for _, shard := range status.GetShards() {
			if shard.GetLeaderNodeId() != leader.ID {
				t.Fatalf("a shard has failed over: %v", shard)
			}
		}
	}

	stop()
	for _, agent := range c.Agents {
		rig.Must(t, agent.Faults.Heal())
	}
	writeAll(t, busy, 0)
	awaitStatus(t, c, leader, "compactions to catch up", func(s *kaisov1.NodeStatus) bool {
		return level0Files(s) < stallingFiles && s.GetStorage().GetOverflow().GetReplicas() == 0
	})
	readAll(t, busy, 0)
}
