package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"kaiso.dev/kaiso/internal/localetcd/etcdtest"
)

func TestDevLifecycle(t *testing.T) {
	d := newDev(t).up("--nodes", "3")
	d.kaiso("put", "k", "kept").exits(0)
	first, s := d.manifest(), d.status()
	if len(first.Endpoints) != 3 || first.Endpoints[0] != d.endpoint || first.Dashboard == nil || len(first.Processes) != 4 {
		t.Fatalf("dev.json: %+v", first)
	}
	if len(s.Nodes) != 3 || len(s.Shards) != 1 || s.Shards[0].Keyspace != "default" ||
		len(s.Shards[0].Replicas) != 3 || !slices.Contains(s.Shards[0].Replicas, s.Shards[0].Leader) {
		t.Fatalf("status: %+v", s)
	}
	for i, node := range s.Nodes {
		if node.State != "up" || node.SchemeVersion == 0 || node.Tiers[0].CapacityBytes != 256<<20 {
			t.Errorf("node: %+v", node)
		}
		client{t, first.Endpoints[i]}.requireValue("k", "kept")
	}

	d.killAndAwaitRestart("agent-1")
	d.killAndAwaitRestart("controller")
	d.requireValue("k", "kept")
	requireTexts(t, d.apply("Keyspace", "orders", "").exits(0), "keyspace/orders created")
	if got := d.manifest().Endpoints; !slices.Equal(got, first.Endpoints) {
		t.Errorf("the endpoints were %v, and are %v", first.Endpoints, got)
	}

	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		children := d.manifest().Processes
		if status := d.stop(signal); signal == syscall.SIGINT {
			if _, err := os.Stat(filepath.Join(d.dir, "dev.json")); status != 0 || !errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("exit status %d, dev.json: %v", status, err)
			}
		}
		for _, child := range children {
			eventually(t, child.Name+" to end", func() bool { return !running(child.PID) })
		}
		d.up("--nodes", "3").requireValue("k", "kept")
		if again := d.status(); len(again.Nodes) != 3 || again.Nodes[2].ID != s.Nodes[2].ID || len(again.Shards) != 2 {
			t.Fatalf("after %s: %+v", signal, again)
		}
	}
}

func TestDevMakesItsOwnTiers(t *testing.T) {
	t.Parallel()
	p := start(t, "", program(t, "kaiso"), "dev", "--dir", filepath.Join(t.TempDir(), "new", "a b"), "--port", "0", "--agent-config", writeFile(t, smallEngine))
	c := client{t, p.announced("ready")}
	c.kaiso("put", "k", "v").exits(0)
	if tiers := c.status().Nodes[0].Tiers; len(tiers) != 2 {
		t.Errorf("tiers: %+v", tiers)
	}
	p.stop(syscall.SIGTERM)
	p.exits(0)
}

func TestDevOnAnExternalEtcd(t *testing.T) {
	d, etcd := newDev(t), etcdtest.Start(t)
	flags := []string{"--nodes", "2", "--etcd", etcd.Endpoint}
	d.up(flags...).kaiso("put", "k", "kept").exits(0)
	if replicas := d.status().Shards[0].Replicas; len(replicas) != 2 {
		t.Errorf("replicas: %v", replicas)
	}
	d.down()
	if _, err := os.Stat(filepath.Join(d.dir, "etcd")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an etcd of its own: %v", err)
	}
	d.up(flags...).requireValue("k", "kept")
}

func TestDevLeavesARemovedNodeOut(t *testing.T) {
	d := newDev(t).up("--nodes", "4")
	d.kaiso("put", "k", "kept").exits(0)
	d.endpoint = d.manifest().Endpoints[1]
	d.kaiso("node", "drain", "agent-1", "--wait").exits(0)
	d.kaiso("node", "remove", "agent-1").exits(0)
	eventually(t, "the agent to end", func() bool { return strings.Contains(d.stderr.String(), "agent-1 was removed") })
	d.down()
	if d.up("--nodes", "4").requireValue("k", "kept"); len(d.manifest().Endpoints) != 3 {
		t.Errorf("dev.json: %+v", d.manifest())
	}
}

func TestDevShowsTmpfsAsVolatile(t *testing.T) {
	d := newDev(t)
	d.fast = inMemory(t)
	if tier := d.up().status().Nodes[0].Tiers[0]; tier.Driver != "pmem" || !tier.Volatile {
		t.Errorf("tier: %+v", tier)
	}
	requireTexts(t, d.stderr.String(), "warning: tier fast is on tmpfs")
	requireTexts(t, d.kaiso("status").exits(0), "tier fast is volatile")
}

func TestDevKeepsTryingAChildThatCannotRestart(t *testing.T) {
	d := newDev(t).up()
	d.kaiso("put", "k", "kept").exits(0)
	folder := filepath.Join(d.slow, "agent-1")
	must(t, os.Rename(folder, folder+".away"))
	d.kill("agent-1")
	eventually(t, "a second failure", func() bool { return strings.Count(d.stderr.String(), "restarting agent-1") > 2 })
	requireTexts(t, d.stderr.String(), folder)
	must(t, os.Rename(folder+".away", folder))
	eventually(t, "the agent's return", func() bool { return d.pid("agent-1") != 0 })
	d.requireValue("k", "kept")
}
