package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/e2e/rig"
)

const (
	quickSeeds, soakSeeds = 3, 200
	// faultsPerSeed lets the quick seeds go through all faults between them.
	faultsPerSeed = 3
	// A fault ends sometimes before an election, and sometimes after.
	shortestFault, longestFault = 200 * time.Millisecond, 3 * time.Second
)

func TestSeededFaultsKeepHistoriesLinearizable(t *testing.T) {
	first, count := uint64(1), uint64(quickSeeds)
	if text := os.Getenv("KAISO_SEED"); text != "" {
		var err error
		first, err = strconv.ParseUint(text, 10, 64)
		rig.Must(t, err)
		count = 1
	} else if soak {
		count = soakSeeds
	}
	// A seed mostly waits, so more run at once than t.Parallel would allow.
	var running errgroup.Group
	running.SetLimit(max(quickSeeds, 2*runtime.GOMAXPROCS(0)))
	for i := range count {
		running.Go(func() error {
			t.Run(fmt.Sprint("seed=", first+i), func(t *testing.T) { runSeed(t, first+i) })
			return nil
		})
	}
	_ = running.Wait() // The subtests report.
}

// runSeed takes its choices from the seed. One in three has the engine vlog, and one has write stalls.
// The timing of real processes differs from run to run.
func runSeed(t *testing.T, seed uint64) {
	// With the smallest log, a replica that was away for a second may need a snapshot.
	config, engine, withStalls := "replication: {logSize: 1MiB}", "lsm", seed%3 == 0
	if withStalls {
		config += "\nengine: {memtableSize: 64KiB, backgroundThreads: 2}"
	} else if seed%3 == 2 {
		engine = "vlog"
	}
	c := rig.Start(t, rig.Options{Agents: 4, Proxies: true, Faults: true, AgentConfig: config})
	// No fault here damages what was synced, so none may cost a replica, or stop one.
	// Only the logs can tell, since the controller replaces a lost replica.
	defer func() {
		for _, line := range logLines(c, " level=ERROR ") {
			t.Error(line)
		}
	}()
	shape := fmt.Sprintf("initialSplits: [%q, %q]", groupStart(20), groupStart(40))
	if seed%2 == 0 {
		shape = "partitioning: hash, initialShards: 3"
	}
	c.Apply("Keyspace", keyspace, grouped+", "+shape+", engine: "+engine)
	c.AwaitShards(keyspace, replicas)

	w := startWorkload(t, seed, newClients(t, c.Endpoints()))
	finishStalls := func() {}
	if withStalls {
		finishStalls = startStalls(t, c, seed)
	}
	finishChanges := startChanges(t, c, seed)
	n := nemesis{c, t, rand.New(rand.NewPCG(seed, seed))}
	for _, i := range n.random.Perm(faultsPerSeed) {
		w.awaitProgress(50)
		n.strike(allFaults[(seed*faultsPerSeed+uint64(i))%uint64(len(allFaults))])
	}
	finishStalls()
	finishChanges()
	w.awaitProgress(20)
	w.requireLinearizable()
	requireEqualReplicas(t, c)
	for _, agent := range c.Agents {
		n.requireRunning(agent)
	}
	snapshots := len(logLines(c, `msg="installed a snapshot"`))
	t.Logf("%d elections won, %d snapshots installed", len(logLines(c, "msg=leading")), snapshots)
	if snapshots == 0 {
		t.Error("a replica moved without a snapshot")
	}
}

// strike holds a fault for a while. Half of the time a second agent fails meanwhile, which may cost shards their majority.
func (n nemesis) strike(f fault) {
	victim := n.victim()
	lasts := shortestFault + time.Duration(n.random.Int64N(int64(longestFault-shortestFault)))
	second, secondVictim, overlap := pick(n.random, agentFaults), n.others(victim)[0], n.random.IntN(2) == 0

	n.t.Logf("%s %s at %s, for %s", time.Now().Format("15:04:05.000"), f.name, victim.Name, lasts.Round(time.Millisecond))
	undo := f.inject(n, victim)
	time.Sleep(lasts * 2 / 3)
	undoSecond := func() {}
	if overlap && secondVictim.Running() {
		n.t.Logf("%s and %s at %s", time.Now().Format("15:04:05.000"), second.name, secondVictim.Name)
		undoSecond = second.inject(n, secondVictim)
	}
	time.Sleep(lasts / 3)
	undo()
	undoSecond()
}

// logLines returns the agents' lines that hold a text.
func logLines(c *rig.Cluster, text string) (lines []string) {
	for _, agent := range c.Agents {
		for line := range strings.Lines(agent.Log()) {
			if strings.Contains(line, text) {
				lines = append(lines, agent.Name+": "+line)
			}
		}
	}
	return lines
}
