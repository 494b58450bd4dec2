package repair

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// tamper stops an agent, and lets a function change its replica behind Raft's back. It leaves the replica
// compacted, so that no later compaction meets what is done to its files.
func (c cluster) tamper(agent *rig.Agent, shard *kaisov1.ShardStatus, change func(*store.Writes)) {
	c.t.Helper()
	agent.Stop()
	node, err := store.Open(store.Config{Unlogged: true, SkipProfiling: true, Tiers: []store.Tier{
		{Name: "fast", Driver: "pmem", AllowVolatile: true, Devices: []store.Device{{Path: agent.Fast, CapacityBytes: 128 << 20}}},
		{Name: "slow", Driver: "posix", AllowVolatile: true, Devices: []store.Device{{Path: agent.Slow, CapacityBytes: 1 << 30}}},
	}})
	rig.Must(c.t, err)
	defer node.Close()
	labels, err := node.Instances()
	rig.Must(c.t, err)
	for _, label := range labels {
		if strings.HasPrefix(label, fmt.Sprintf("shard-%d-", shard.ShardId)) {
			instance, err := node.OpenInstance(label)
			rig.Must(c.t, err)
			var writes store.Writes
			change(&writes)
			rig.Must(c.t, errors.Join(instance.Apply(&writes, 0), instance.Compact()))
			instance.Close()
		}
	}
}

// damage flips a bit among the values in the only copy of an agent's largest table or chunk, and returns its name.
func (c cluster) damage(agent *rig.Agent, shard *kaisov1.ShardStatus) (name string) {
	c.t.Helper()
	c.tamper(agent, shard, func(*store.Writes) {})
	copies, _ := filepath.Glob(filepath.Join(agent.Fast, "cache", "*.sst"))
	for _, path := range copies {
		rig.Must(c.t, os.Remove(path))
	}
	tables, _ := filepath.Glob(filepath.Join(filepath.Dir(agent.Fast), "*", fmt.Sprintf("shard-%d-*", shard.ShardId), "*.[sc][sh][tu]*")) // .sst or .chunk
	var largest []byte
	for _, path := range tables {
		content, err := os.ReadFile(path)
		if rig.Must(c.t, err); len(content) > len(largest) {
			largest, name = content, path
		}
	}
	largest[len(largest)/2] ^= 1
	rig.Must(c.t, os.WriteFile(name, largest, 0o600))
	agent.Start()
	return filepath.Base(name)
}

// scrubAll scrubs until every replica has taken part, which also leaves the keys in tables.
func (c cluster) scrubAll(shard *kaisov1.ShardStatus) {
	c.t.Helper()
	rig.Eventually(c.t, "a scrub of every replica", func() error {
		c.run(0, "scrub --keyspace "+shard.Keyspace, fmt.Sprintf("keys: %d, faulty replicas: 0", keys))
		if scrub := c.Shards(shard.Keyspace)[0].Scrub; int(scrub.Replicas) < len(shard.Members) {
			return fmt.Errorf("the last was %v", scrub)
		}
		return nil
	})
}

func TestDamageThatAReadMeetsIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	for _, engine := range []string{"lsm", "vlog"} {
		t.Run(engine, func(t *testing.T) { meetDamage(t, engine) })
	}
}

func meetDamage(t *testing.T, engine string) {
	c := start(t, rig.Options{Agents: 3})
	shard, victim := c.create("k", 3, "engine: "+engine), c.Agents[0]
	c.scrubAll(shard)
	table := c.damage(victim, shard)

	// Whether it leads or not, the replica answers such a read itself.
	direct := kaisov1.NewKeyValueServiceClient(victim.Dial())
	rig.Eventually(t, "the replica to meet the damage", func() error {
		for i := range keys {
			response, err := direct.Get(t.Context(), &kaisov1.GetRequest{Keyspace: "k", Key: keyOf(i), MaxStaleness: durationpb.New(time.Minute)})
			switch {
			case err != nil && strings.Contains(err.Error(), table):
				return nil
			case err != nil:
				return err
			case string(response.Entry.GetValue()) != valueOf(i):
				t.Fatalf("it serves %v", response)
			}
		}
		return errors.New("it has read every key")
	})
	keyspace := c.Keyspace("k")
	rig.Eventually(t, "every key", func() error { return c.read(keyspace) })
	c.awaitRebuilt(shard, victim)
	c.run(0, "status", "dropped a replica on "+victim.Name, "corrupt: ", table)
	c.run(0, "status --json", `"replaced": true`)
	c.scrubAll(shard)
}

func TestOnlyCopyIsNamedAndKept(t *testing.T) {
	c := start(t, rig.Options{Agents: 1})
	shard := c.create("k", 1, "")
	c.scrubAll(shard)
	table := c.damage(c.Agents[0], shard)
	c.run(2, fmt.Sprint("scrub --shard ", shard.ShardId), table, "it cannot be rebuilt")
	c.await(0, "status", "its only replica is corrupt", table)
	keyspace := c.Keyspace("k")
	if err := c.read(keyspace); !errors.Is(err, kaiso.ErrCorrupt) || !strings.Contains(err.Error(), table) {
		t.Errorf("the reads gave %v", err)
	}
	_, err := keyspace.Get(t.Context(), keyOf(0))
	rig.Must(t, err)
	c.run(2, "scrub --keyspace none", `no keyspace has the name "none"`)
}

func TestScheduledScrubRebuildsAReplicaThatDiffers(t *testing.T) {
	c := start(t, rig.Options{Agents: 3, ControllerFlags: []string{"--scrub-every", "2s"}})
	shard, victim := c.create("k", 3, ""), c.Agents[1]
	c.awaitShard("k", "was scrubbed with all of its keys", func(s *kaisov1.ShardStatus) bool { return s.Scrub.Keys == keys && s.Scrub.Replicas == 3 })
	c.tamper(victim, shard, func(w *store.Writes) { w.Put(store.Data, []byte("stray"), nil, store.Header{Version: 1}) })
	victim.Start()
	c.awaitRebuilt(shard, victim)
	c.awaitShard("k", "is sound again", func(s *kaisov1.ShardStatus) bool { return len(s.Scrub.Findings) == 0 && s.Scrub.Replicas == 3 })
	rig.Must(t, c.read(c.Keyspace("k")))
}
