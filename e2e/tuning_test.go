package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/placement-controller/costmodel"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// modelledTier lies on tmpfs, and has the profile that its model would give.
func modelledTier(t *testing.T, name, capacity, preset string, slowdown float64) map[string]any {
	device, _ := costmodel.Preset(preset)
	profile := device.Profile()
	for _, point := range slices.Concat(profile.Reads, profile.Writes) {
		point.OpsPerSecond /= slowdown
		point.MeanLatencyMicros = float64(point.Concurrency) * 1e6 / point.OpsPerSecond
		point.P99LatencyMicros = point.MeanLatencyMicros
	}
	profile.Source = ""
	var fields map[string]any
	must(t, json.Unmarshal([]byte(protojson.Format(profile)), &fields))
	fields["streamReadBytesPerSecond"], fields["streamWriteBytesPerSecond"] = int(device.StreamRead/slowdown), int(device.StreamWrite/slowdown)
	return map[string]any{
		"name": name, "driver": "posix", "allowVolatile": true, "profile": fields,
		"model": map[string]any{"preset": preset, "slowdown": slowdown}, "devices": []any{map[string]any{"path": inMemory(t), "capacity": capacity}},
	}
}

// keepCalling has eight callers go round some keys until it is stopped. It counts their calls.
func keepCalling(t *testing.T, keys int64, call func(ctx context.Context, key []byte) error) (calls *atomic.Int64, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	calls = new(atomic.Int64)
	for range 8 {
		callers.Go(func() {
			for ctx.Err() == nil {
				if err := call(ctx, fmt.Appendf(nil, "%06d", calls.Add(1)%keys)); err != nil && ctx.Err() == nil {
					t.Error(err)
					return
				}
			}
		})
	}
	stop = func() {
		cancel()
		callers.Wait()
	}
	t.Cleanup(stop)
	return calls, stop
}

// tunedSchemes waits until each node has the controller's latest scheme in force, and check accepts them.
func tunedSchemes(t *testing.T, c *rig.Cluster, what string, check func([]*kaisov1.Scheme) error) (schemes []*kaisov1.Scheme) {
	t.Helper()
	rig.Eventually(t, what, func() error {
		schemes = nil
		for _, node := range c.Status().Nodes {
			scheme := node.Storage.GetScheme()
			if scheme.GetVersion() == 0 || scheme.Version != node.WantedSchemeVersion {
				return fmt.Errorf("%s has %v", node.Node.Name, scheme)
			}
			schemes = append(schemes, scheme)
		}
		return check(schemes)
	})
	return schemes
}

func TestSchemesFollowDevicesAndLoadAndABadOneIsRolledBack(t *testing.T) {
	const keys, hotKeys = 24_000, 3000
	c := rig.New(t, rig.Options{Agents: 3, AgentConfig: "memory: {blockCache: 1MiB, memtables: 8MiB}\n" +
		"engine: {memtableSize: 1MiB, tableFileSize: 1MiB, baseLevelSize: 2MiB, backgroundThreads: 2}"})
	disk := func() map[string]any { return modelledTier(t, "slow", "1GiB", "hdd", 1) }
	c.Agents[0].Config["tiers"] = []any{modelledTier(t, "fast", "16MiB", "pmem", 20), disk()}
	c.Agents[1].Config["tiers"] = []any{modelledTier(t, "fast", "16MiB", "nvme", 4), disk()}
	c.Agents[2].Config["tiers"] = []any{modelledTier(t, "fast", "16MiB", "nvme", 4), modelledTier(t, "middle", "256MiB", "sata", 10), disk()}
	c.Start()
	c.Apply("Keyspace", "k", "partitioning: hash, initialShards: 3")
	cli, keyspace := client{t, strings.Join(c.Endpoints(), ",")}, c.Keyspace("k")
	// An operator's order keeps each shard on its node. Otherwise they go to the third, which has the most fast room.
	for _, shard := range c.AwaitShards("k", 1) {
		cli.kaiso("shard", "lead", fmt.Sprint(shard.ShardId), shard.LeaderNodeId).exits(0)
	}

	puts, stopWriting := keepCalling(t, keys, func(ctx context.Context, key []byte) error {
		_, err := keyspace.Put(ctx, key, valueOf(string(key)))
		return err
	})
	eventually(t, "more data than the fast tiers hold", func() bool { return puts.Load() > keys+100 })
	threeDifferent := func(s []*kaisov1.Scheme) error {
		// A node that has yet to follow its data off the fast tier differs only for the moment.
		outgrown := !slices.ContainsFunc(s, func(scheme *kaisov1.Scheme) bool { return scheme.Levels[6].Tier == "fast" })
		if !outgrown || plan.SamePlacement(s[0], s[1]) || plan.SamePlacement(s[1], s[2]) || plan.SamePlacement(s[0], s[2]) {
			return fmt.Errorf("they are %v", s)
		}
		return nil
	}
	tunedSchemes(t, c, "three different schemes", threeDifferent)
	// A node measures its calls anew under each scheme.
	rig.Eventually(t, "explain to show the load", func() error {
		text := cli.kaiso("explain", "agent-1").exits(0)
		for _, part := range []string{"log on fast", "measured", "predicted", "Clients make"} {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%q is missing from:\n%s", part, text)
			}
		}
		t.Log(text)
		return nil
	})

	// The controller dies in the canary's trial, and the next one finishes it.
	c.Apply("TierPolicy", "bad", "log: {tier: slow}")
	c.Controllers[0].Kill()
	c.Start()
	var canary string
	rig.Eventually(t, "the rollout to halt", func() error {
		rollouts := c.Status().Rollouts
		if len(rollouts) == 0 {
			return errors.New("it has not begun")
		}
		if _, err := fmt.Sscanf(rollouts[0].Reason, "node %s was rolled back: it hurt", &canary); err != nil {
			return fmt.Errorf("it is %v", rollouts[0])
		}
		return nil
	})
	tunedSchemes(t, c, "the log to leave the hard disk", func(s []*kaisov1.Scheme) error {
		if s[slices.IndexFunc(c.Agents, func(a *rig.Agent) bool { return a.Name == canary })].LogTier != "fast" {
			return errors.New("it is still there")
		}
		return nil
	})
	requireTexts(t, cli.kaiso("scheme", "history", canary).exits(0), "rolled back", "log on slow", "it hurt", "a rollback to version")
	requireTexts(t, cli.kaiso("status").exits(0), "halted: node", "LOGICAL", "PHYSICAL")
	cli.kaiso("policy", "delete", "bad").exits(0)
	eventually(t, "the policy to be gone", func() bool { return len(c.Status().Rollouts) == 0 })
	for _, agent := range c.Agents {
		cli.kaiso("scheme", "resume", agent.Name).exits(0)
	}
	underWrites := tunedSchemes(t, c, "schemes without the policy", threeDifferent)

	stopWriting()
	keepCalling(t, hotKeys, func(ctx context.Context, key []byte) error {
		_, err := keyspace.Get(ctx, key)
		return err
	})
	underReads := tunedSchemes(t, c, "schemes for reading", func(s []*kaisov1.Scheme) error {
		for i := range s {
			// While a node writes, its log and L0 leave the cache less than this.
			if s[i].Tiers[0].CacheBytes < 12<<20 || plan.SamePlacement(s[i], underWrites[i]) {
				return fmt.Errorf("%s still has %v", c.Agents[i].Name, s[i])
			}
		}
		return threeDifferent(s)
	})
	t.Logf("under writes: %v\nunder reads: %v", underWrites, underReads)

	rig.Eventually(t, "explain to show the reads", func() error {
		var explained struct {
			Reasons             []string
			Predicted, Measured struct{ OpsPerSecond, ReadsPerSecond float64 }
		}
		must(t, json.Unmarshal([]byte(cli.kaiso("explain", "agent-1", "--json").exits(0)), &explained))
		if len(explained.Reasons) == 0 || explained.Predicted.OpsPerSecond <= 0 || explained.Measured.ReadsPerSecond <= 0 {
			return fmt.Errorf("it gives %+v", explained)
		}
		return nil
	})
}

func TestOperatorSteersARollout(t *testing.T) {
	d := newDev(t).up("--nodes", "3")
	awaitSlowLogs := func(want int) {
		t.Helper()
		eventually(t, fmt.Sprint(want, " logs on the slow tier"), func() bool { return strings.Count(d.kaiso("status").exits(0), "log on slow") == want })
	}
	eventually(t, "first schemes", func() bool {
		status := d.kaiso("status").exits(0)
		return strings.Count(status, "\n  scheme ") == 3 && !strings.Contains(status, "scheme 0")
	})
	requireTexts(t, d.kaiso("scheme", "pause").exits(0), "schemes paused")
	d.apply("TierPolicy", "p", "log: {tier: slow}").exits(0, "in force on 0 of 3 nodes", "all schemes are paused")
	d.kaiso("scheme", "resume").exits(0)
	awaitSlowLogs(3)

	requireTexts(t, d.kaiso("scheme", "rollback", "agent-2").exits(0), "node/agent-2 rolled back")
	awaitSlowLogs(2)
	requireTexts(t, d.kaiso("explain", "agent-2").exits(0), "Paused, until", "no prediction")
	requireTexts(t, d.kaiso("scheme", "history", "agent-2", "--json").exits(0), `"outcome": "rolled_back"`, "an operator asked")
	d.kaiso("scheme", "resume", "agent-2").exits(0)
	awaitSlowLogs(3)

	d.kaiso("scheme", "rollback", "--policy", "p").exits(0)
	awaitSlowLogs(0)
	requireTexts(t, d.kaiso("status", "--json").exits(0), `"state": "rolled_back"`)
	d.kaiso("scheme", "resume", "--policy", "p", "--force").exits(0)
	awaitSlowLogs(3)

	d.kaiso("scheme", "rollback").exits(2, "usage:")
	d.kaiso("scheme", "rollback", "--policy", "q").exits(2, `no policy has the name "q"`)
	d.kaiso("scheme", "resume", "agent-1", "--force").exits(2, "name the policy")
	d.kaiso("explain", "agent-9").exits(2, `no node has the name or ID "agent-9"`)
}
