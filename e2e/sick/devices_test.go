package sick

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/e2e/rig"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestANodeWhoseSlowTierHangsOrFailsGivesUpItsShardsUntilItIsWell(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 3, Faults: true})
	c.Apply("TierPolicy", "slow", allOnSlow)
	keyspace := createKeyspace(c, "k", `initialSplits: ["32"]`)
	victim := c.Agents[0]
	writeAll(t, keyspace, 0)

	for round, fault := range []func(string) error{victim.Faults.Hang, victim.Faults.Fail} {
		lead(t, c, "k", victim)
		readAll(t, keyspace, round)
		rig.Must(t, fault(victim.Slow))

		// These may fail, but a call that outlived its deadline would never return.
		acknowledged := map[string]bool{}
		awaitStatus(t, c, victim, "the node to be flagged", func(s *kaisov1.NodeStatus) bool {
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			for number := 0; number < keys && ctx.Err() == nil; number++ {
				key := fmt.Appendf(keyOf(number), "+%d", round)
				if _, err := keyspace.Put(ctx, key, valueOf(key, round)); err == nil {
					acknowledged[string(key)] = true
				} else if !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("a put gave up before its deadline: %v", err)
				}
			}
			return strings.Contains(s.GetSickness(), victim.Slow)
		})
		writeAll(t, keyspace, round+1)
		readAll(t, keyspace, round+1)
		for key := range acknowledged {
			if entry, err := keyspace.Get(t.Context(), []byte(key)); err != nil || !bytes.Equal(entry.Value, valueOf([]byte(key), round)) {
				t.Errorf("the acknowledged put of %s is not there: %v", key, err)
			}
		}
		awaitStatus(t, c, victim, "the node to be up and lead nothing", func(s *kaisov1.NodeStatus) bool {
			return s.GetState() == kaisov1.NodeState_NODE_STATE_UP && s.GetLeaders() == 0
		})
		c.AwaitShards("k", 3)

		rig.Must(t, victim.Faults.Heal())
		awaitStatus(t, c, victim, "the node to be well", func(s *kaisov1.NodeStatus) bool { return s.GetSickness() == "" })
	}
	lead(t, c, "k", victim)
	readAll(t, keyspace, 2)
	writeAll(t, keyspace, 3)
}

func TestAnAgentServesWithoutAFailingCacheWhichThenRejoins(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Agents: 1, Faults: true})
	agent := c.Agents[0]
	cache := filepath.Join(filepath.Dir(agent.Fast), "cache")
	rig.Must(t, os.Mkdir(cache, 0o700))
	tier := map[string]any{"name": "cache", "role": "cache", "devices": []any{map[string]any{"path": cache, "capacity": "32MiB"}}}
	agent.Config["tiers"] = append([]any{tier}, agent.Config["tiers"].([]any)...)
	agent.Config["memory"] = map[string]any{"blockCache": "64KiB"}
	c.Start()
	keyspace := createKeyspace(c, "k", "")
	writeAll(t, keyspace, 0)

	awaitCache := func(what string, round int, holds func(*kaisov1.TierReport) bool) {
		t.Helper()
		awaitStatus(t, c, agent, what, func(s *kaisov1.NodeStatus) bool {
			readAll(t, keyspace, round)
			return s.GetSickness() == "" && holds(s.GetStorage().GetTiers()[0])
		})
	}
	isLeftOut := func(tier *kaisov1.TierReport) bool {
		return strings.Contains(strings.Join(tier.GetDevices()[0].GetNotes(), "\n"), "left out")
	}
	isUsed := func(tier *kaisov1.TierReport) bool { return !isLeftOut(tier) && tier.GetReads() > 0 }
	awaitCache("reads from the cache", 0, isUsed)

	agent.Stop()
	rig.Must(t, agent.Faults.Fail(cache))
	c.Start()
	awaitCache("status to say that the cache is left out", 0, isLeftOut)
	writeAll(t, keyspace, 1)
	rig.Must(t, agent.Faults.Heal())
	awaitCache("the cache to rejoin", 1, isUsed)
}

func TestAnAgentWaitsForADataTierThatFailsAtTheStart(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 1, Faults: true})
	agent := c.Agents[0]
	keyspace := createKeyspace(c, "k", "")
	writeAll(t, keyspace, 0)

	for _, tier := range []string{agent.Slow, agent.Fast} {
		agent.Kill()
		rig.Must(t, agent.Faults.Fail(tier))
		agent.Launch()
		awaitHealth(t, agent, notServing)
		rig.Eventually(t, "the log to name the device", func() error {
			if !strings.Contains(agent.Log(), tier+": Input/output error") {
				return os.ErrNotExist
			}
			return nil
		})
		rig.Must(t, agent.Faults.Heal())
		awaitHealth(t, agent, serving)
		readAll(t, keyspace, 0)
	}
	writeAll(t, keyspace, 1)
}
