package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/size"
)

const (
	manyShards = 200
	// manyShardsConfig leaves the engine and the log at their defaults.
	manyShardsConfig = "memory: {budget: 304MiB, blockCache: 16MiB, memtables: 32MiB}\nengine: {}\nreplication: {}"
	// allowedMemory is the budget, which is the least that these parts allow.
	allowedMemory = 304 * size.MiB
	// The data is more than that, so a node that kept it all would fail.
	manyValues, valueBytes = 10_000, 32 << 10
	// clockTick is the unit of CPU time in /proc.
	clockTick = 10 * time.Millisecond
)

func TestNodeWithManyShardsStaysSmallAndIdle(t *testing.T) {
	// CPU time grows with a slower machine, so only the soak holds the node to its promise.
	window, allowedIdleCores := 4*time.Second, 0.15
	if soak {
		window, allowedIdleCores = 70*time.Second, 0.05 // It takes in each shard's tick, which comes once a minute.
	} else {
		t.Parallel()
	}
	c := rig.Start(t, rig.Options{Agents: replicas, AgentConfig: manyShardsConfig})
	c.Apply("Keyspace", keyspace, fmt.Sprint("replicas: 3, partitioning: hash, initialShards: ", manyShards))
	if shards := c.AwaitShards(keyspace, replicas); len(shards) != manyShards {
		t.Fatalf("there are %d shards", len(shards))
	}

	data, value := c.Keyspace(keyspace), make([]byte, valueBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	var peak size.Bytes
	for _, call := range []func(key []byte) error{
		func(key []byte) error { _, err := data.Put(t.Context(), key, value); return err },
		func(key []byte) error { _, err := data.Get(t.Context(), key); return err },
	} {
		var calls errgroup.Group
		calls.SetLimit(32)
		for i := range manyValues {
			calls.Go(func() error { return call(fmt.Append(nil, i)) })
			if i%100 == 0 {
				peak = max(peak, memoryOf(t, c.Agents[i/100%replicas]))
			}
		}
		rig.Must(t, calls.Wait())
	}
	t.Logf("an agent held at most %d MiB", peak/size.MiB)
	if peak > allowedMemory {
		t.Errorf("that is over %s", allowedMemory)
	}

	// The first windows may hold the last compactions and elections.
	rig.Eventually(t, "the agents to be idle", func() error {
		var before [replicas]time.Duration
		for i, agent := range c.Agents {
			before[i] = cpuTimeOf(t, agent)
		}
		time.Sleep(window)
		var cores float64
		for i, agent := range c.Agents {
			cores = max(cores, float64(cpuTimeOf(t, agent)-before[i])/float64(window))
		}
		t.Logf("the busiest agent used %.1f%% of a core over %s", 100*cores, window)
		if cores >= allowedIdleCores {
			return fmt.Errorf("one uses over %.0f%% of a core", 100*allowedIdleCores)
		}
		return nil
	})
}

// memoryOf leaves out mapped files, which are the program's code and the pmem tier.
func memoryOf(t *testing.T, agent *rig.Agent) size.Bytes {
	return size.Bytes(procNumber(t, agent, "status", "RssAnon:", 0)) * size.KiB
}

func cpuTimeOf(t *testing.T, agent *rig.Agent) time.Duration {
	const user, system = 11, 12
	return time.Duration(procNumber(t, agent, "stat", ") ", user)+procNumber(t, agent, "stat", ") ", system)) * clockTick
}

// procNumber returns a field of one of a process's files in /proc, counted from a marker.
func procNumber(t *testing.T, agent *rig.Agent, file, marker string, field int) int64 {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", agent.PID(), file))
	rig.Must(t, err)
	_, rest, found := strings.Cut(string(text), marker)
	if !found {
		t.Fatalf("%s has ended", agent.Name)
	}
	number, err := strconv.ParseInt(strings.Fields(rest)[field], 10, 64)
	rig.Must(t, err)
	return number
}
