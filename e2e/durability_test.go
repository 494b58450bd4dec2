package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/localetcd"
	"kaiso.dev/kaiso/internal/loopback"
)

// valueOf is up to 4 KiB that does not compress, and follows from the key.
func valueOf(key string) []byte {
	seed := sha256.Sum256([]byte(key))
	value := make([]byte, 16*int(seed[0]))
	_, _ = rand.NewChaCha8(seed).Read(value)
	return value
}

// load writes new keys from many goroutines, and remembers the acknowledged ones.
type load struct {
	t        *testing.T
	stopping atomic.Bool
	writers  sync.WaitGroup
	count    atomic.Int64
	acked    sync.Map
}

func startLoad(t *testing.T, keyspace *kaiso.Keyspace) *load {
	return startPacedLoad(t, keyspace, 16, 0)
}

func startPacedLoad(t *testing.T, keyspace *kaiso.Keyspace, writers int, pause time.Duration) *load {
	l := &load{t: t}
	for writer := range writers {
		l.writers.Go(func() {
			for i := 0; !l.stopping.Load(); i++ {
				key := fmt.Sprintf("key-%d-%d", i, writer)
				// With the condition, a resend that was applied twice would fail.
				if _, err := keyspace.Put(context.Background(), []byte(key), valueOf(key), kaiso.IfAbsent()); err != nil {
					t.Errorf("put %s: %v", key, err)
					return
				}
				l.acked.Store(key, true)
				l.count.Add(1)
				time.Sleep(pause)
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

func (l *load) awaitMore(writes int64) {
	l.t.Helper()
	target := l.count.Load() + writes
	eventually(l.t, "more writes", func() bool { return l.count.Load() >= target || l.t.Failed() })
}

func (l *load) stop() {
	l.stopping.Store(true)
	l.writers.Wait()
}

func (l *load) verify(keyspace *kaiso.Keyspace) {
	l.t.Helper()
	var found int64
	for entry, err := range keyspace.Scan(l.t.Context(), kaiso.Range{}, kaiso.ScanOptions{}) {
		must(l.t, err)
		if _, acked := l.acked.Load(string(entry.Key)); !acked || !bytes.Equal(entry.Value, valueOf(string(entry.Key))) {
			l.t.Fatalf("%q was not written so", entry.Key)
		}
		found++
	}
	if found != l.count.Load() {
		l.t.Fatalf("found %d of %d acknowledged writes", found, l.count.Load())
	}
}

func TestAcknowledgedWritesSurviveKills(t *testing.T) {
	for _, driver := range []string{"posix", "pmem"} {
		t.Run(driver, func(t *testing.T) {
			d := newDev(t)
			if driver == "pmem" {
				d.fast = inMemory(t)
			}
			writes := startLoad(t, d.up().sdk())
			for round := range int64(5) {
				writes.awaitMore(1000 + 333*round)
				d.killAndAwaitRestart("agent-1")
			}
			writes.awaitMore(100)
			writes.stop()
			d.stop(syscall.SIGKILL)
			writes.verify(d.up().sdk())
		})
	}
}

func TestEmptiedTierIsRefusedByName(t *testing.T) {
	d := newDev(t).up()
	writes := startLoad(t, d.sdk())
	writes.awaitMore(2000)
	writes.stop()
	d.stop(syscall.SIGKILL)

	for _, emptied := range []map[string]string{{"slow": d.slow}, {"fast": d.fast}, {"fast": d.fast, "slow": d.slow}} {
		for _, path := range emptied {
			must(t, os.Rename(filepath.Join(path, "agent-1"), filepath.Join(path, "away")))
			must(t, os.Mkdir(filepath.Join(path, "agent-1"), 0o700))
		}
		refused := d.launch()
		for name, path := range emptied {
			refused.exits(2, name, path)
			must(t, os.RemoveAll(filepath.Join(path, "agent-1")))
			must(t, os.Rename(filepath.Join(path, "away"), filepath.Join(path, "agent-1")))
		}
	}
	writes.verify(d.up().sdk())
}

func TestServesWithoutEtcdAndController(t *testing.T) {
	t.Parallel()
	dir, tier := t.TempDir(), t.TempDir()
	etcd, err := localetcd.Start(dir, loopback.Reserve(t))
	must(t, err)
	etcdEndpoint, stopEtcd := etcd.Endpoint(), sync.OnceFunc(etcd.Close)
	t.Cleanup(stopEtcd)
	startController := func() *process {
		return start(t, "", program(t, "kaiso-controller"), "--etcd", etcdEndpoint, "--listen", "127.0.0.1:0", "--create-default-keyspace")
	}
	startAgent := func(address string) *process {
		return start(t, "", program(t, "kaiso-agent"), "--config", writeFile(t, fmt.Sprintf(
			"%slisten: %s\netcd: {endpoints: [%q]}\ntiers: [{name: disk, allowVolatile: true, devices: [{path: %q, capacity: 1GiB}]}]",
			smallEngine, address, etcdEndpoint, tier)))
	}
	agent, controller := startAgent(loopback.Reserve(t)), startController()
	c := client{t, agent.announced("listening")}
	eventually(t, "the keyspace default", func() bool { return c.kaiso("get", "absent").wait() == 1 })
	eventually(t, "a scheme", func() bool { return c.status().Nodes[0].SchemeVersion > 0 })
	before := c.status().Nodes[0]
	writes := startLoad(t, c.sdk())

	controller.stop(syscall.SIGKILL)
	stopEtcd()
	writes.awaitMore(200)
	agent.stop(syscall.SIGKILL)
	agent = startAgent(c.endpoint)
	agent.announced("listening")
	writes.awaitMore(200)
	writes.stop()
	writes.verify(c.sdk())
	c.kaiso("status", "--timeout", "3s").exits(2, "the controller at", "agents serve keys without them")

	restarted, err := localetcd.Start(dir, etcdEndpoint)
	must(t, err)
	t.Cleanup(restarted.Close)
	defer agent.stop(syscall.SIGTERM) // Or etcd would wait for its watches.
	startController()
	requireTexts(t, c.apply("Keyspace", "later", "").exits(0), "created")
	eventually(t, "the new keyspace", func() bool { return c.kaiso("put", "k", "v", "--keyspace", "later").wait() == 0 })
	if after := c.status().Nodes; len(after) != 1 || after[0].ID != before.ID || after[0].SchemeVersion < before.SchemeVersion {
		t.Errorf("the node was %+v, and came back as %+v", before, after)
	}
}
