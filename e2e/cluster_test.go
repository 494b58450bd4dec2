package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// smallEngine makes a few megabytes flush and compact.
const smallEngine = `
skipProfiling: true
engine: {memtableSize: 1MiB, tableFileSize: 512KiB, baseLevelSize: 4MiB}
`

// client reaches a cluster as its users do.
type client struct {
	t        *testing.T
	endpoint string
}

func (c client) kaisoWithInput(input string, arguments ...string) *process {
	c.t.Helper()
	// A --timeout among the arguments overrides this one, which ends before the wait for the process does.
	common := []string{"--endpoint", c.endpoint, "--timeout", (patience * 3 / 4).String()}
	return start(c.t, input, program(c.t, "kaiso"), append(common, arguments...)...)
}

func (c client) kaiso(arguments ...string) *process {
	c.t.Helper()
	return c.kaisoWithInput("", arguments...)
}

func (c client) apply(kind, name, spec string) *process {
	c.t.Helper()
	document := fmt.Sprintf("apiVersion: kaiso.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
	return c.kaisoWithInput(document, "apply", "-f", "-")
}

func (c client) requireValue(key, want string, flags ...string) {
	c.t.Helper()
	if got := c.kaiso(append([]string{"get", key}, flags...)...).exits(0); got != want {
		c.t.Fatalf("%s is %q; want %q", key, got, want)
	}
}

func (c client) sdk() *kaiso.Keyspace {
	c.t.Helper()
	return c.keyspace("default")
}

func (c client) keyspace(name string) *kaiso.Keyspace {
	c.t.Helper()
	connected, err := kaiso.New(kaiso.Config{Endpoints: []string{c.endpoint}, Timeout: patience})
	must(c.t, err)
	c.t.Cleanup(func() { connected.Close() })
	return connected.Keyspace(name)
}

type status struct {
	Nodes []struct {
		ID, State, Policy string
		SchemeVersion     uint64
		Tiers             []struct {
			Name, Driver             string
			Volatile                 bool
			CapacityBytes, UsedBytes uint64
			LevelFiles               []int
		}
	}
	Shards []struct {
		Keyspace, Leader string
		Replicas         []string
	}
}

func (c client) status() (s status) {
	c.t.Helper()
	must(c.t, json.Unmarshal([]byte(c.kaiso("status", "--json").exits(0)), &s))
	return s
}

// dev is a `kaiso dev` with the tiers fast and slow.
type dev struct {
	client
	*process
	t               *testing.T
	dir, fast, slow string
	settings        string
}

func newDev(t *testing.T) *dev {
	t.Parallel()
	d := &dev{client: client{t: t}, t: t, dir: t.TempDir(), fast: t.TempDir(), slow: t.TempDir(), settings: smallEngine}
	t.Cleanup(func() {
		if logs, _ := filepath.Glob(filepath.Join(d.dir, "*.log")); t.Failed() {
			for _, path := range slices.DeleteFunc(logs, func(path string) bool { return filepath.Base(path) == "etcd.log" }) {
				text, _ := os.ReadFile(path)
				t.Logf("%s ends:\n%s", path, text[max(0, len(text)-3000):])
			}
		}
	})
	return d
}

// launch does not wait. Later flags override earlier ones.
func (d *dev) launch(flags ...string) *process {
	d.t.Helper()
	return start(d.t, "", program(d.t, "kaiso"), append([]string{
		"dev", "--dir", d.dir, "--port", "0", "--agent-config", writeFile(d.t, d.settings),
		"--tier", "fast=" + d.fast + ":256MiB", "--tier", "slow=" + d.slow + ":1GiB",
	}, flags...)...)
}

func (d *dev) up(flags ...string) *dev {
	d.t.Helper()
	launched := d.launch(flags...)
	d.t.Cleanup(func() { launched.stop(syscall.SIGTERM) }) // Its children must be gone before their folders go.
	d.process, d.endpoint = launched, launched.announced("ready")
	return d
}

func (d *dev) down() {
	d.t.Helper()
	d.stop(syscall.SIGTERM)
	d.exits(0)
}

type manifest struct {
	Endpoints []string
	Dashboard *string
	Processes []struct {
		Name string
		PID  int
	}
}

func (d *dev) manifest() (m manifest) {
	d.t.Helper()
	text, err := os.ReadFile(filepath.Join(d.dir, "dev.json"))
	must(d.t, err)
	must(d.t, json.Unmarshal(text, &m))
	return m
}

// pid is 0 while the child is not running.
func (d *dev) pid(name string) int {
	for _, child := range d.manifest().Processes {
		if child.Name == name {
			return child.PID
		}
	}
	return 0
}

// kill returns the ID of the process that it killed.
func (d *dev) kill(name string) int {
	d.t.Helper()
	pid := d.pid(name)
	if pid == 0 {
		d.t.Fatalf("dev.json lists no %s", name)
	}
	must(d.t, syscall.Kill(pid, syscall.SIGKILL))
	return pid
}

func (d *dev) killAndAwaitRestart(name string) {
	d.t.Helper()
	killed := d.kill(name)
	eventually(d.t, name+" to restart", func() bool {
		pid := d.pid(name)
		return pid != 0 && pid != killed
	})
}

// inMemory returns a folder on tmpfs, which stands in for pmem.
func inMemory(t *testing.T) string {
	t.Helper()
	path, err := os.MkdirTemp("/dev/shm", "kaiso-e2e-")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(path) })
	return path
}
