package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadRequestsHarmNothing(t *testing.T) {
	d := newDev(t).up()
	d.kaiso("put", "k", "kept").exits(0)
	d.kaiso("put", strings.Repeat("k", 8<<10+1), "v").exits(2, "key", "8", "use a shorter one")
	d.kaisoWithInput(strings.Repeat("v", 8<<20+1), "put", "k", "-").exits(2, "value", "8", "split the value")
	d.kaiso("put", "k", "v", "--keyspace", "absent").exits(2, "absent", "kaiso apply")
	d.apply("Keyspace", "orders", "replica: 1").exits(2, `standard input:4: spec: unknown field "replica": did you mean "replicas"?`)
	d.apply("Keyspace", "orders", "replicas: 2").exits(2, "use 1, 3 or 5")
	d.kaisoWithInput(`
{apiVersion: kaiso.dev/v1alpha1, kind: Keyspace, metadata: {name: good}}
---
{apiVersion: kaiso.dev/v1alpha1, kind: TierPolicy, metadata: {name: bad}, spec: {log: {tier: tape}}}
`, "apply", "-f", "-").exits(2, `node agent-1 has no tier "tape", only fast, slow`)

	if s := d.status(); len(s.Shards) != 1 || s.Nodes[0].Policy != "" {
		t.Errorf("a refused file left %+v", s)
	}
	if got := d.kaiso("export").exits(0); strings.Count(got, "\n") != 1 {
		t.Errorf("stored: %.200s", got)
	}
	d.requireValue("k", "kept")
}

func TestBadStartsHarmNothing(t *testing.T) {
	d := newDev(t).up()
	d.kaiso("put", "k", "kept").exits(0)
	_, port, _ := net.SplitHostPort(d.endpoint)
	agent := func(settings, tier string) *process {
		config := fmt.Sprintf("%s\ntiers: [{name: fast, allowVolatile: true, devices: [{path: %q, capacity: 256MiB}]}]", settings, tier)
		return start(t, "", program(t, "kaiso-agent"), "--config", writeFile(t, config))
	}
	const anyPort = "listen: 127.0.0.1:0"

	d.launch().exits(2, "another kaiso dev is already running in "+d.dir)
	d.launch("--dir", t.TempDir(), "--port", port).exits(2, "address already in use", "--port")
	d.launch("--dir", t.TempDir()).exits(2, "agent-1 could not start", "in use by another")
	agent(anyPort, filepath.Join(d.fast, "agent-1")).exits(2, "fast", "in use by another")
	agent("listen: "+d.endpoint, t.TempDir()).exits(2, d.endpoint, "another port")
	agent(anyPort+"\nlabel: {a: b}", t.TempDir()).exits(2, `file.yaml:2: unknown field "label": did you mean "labels"?`)
	agent(anyPort, filepath.Join(d.dir, "absent")).exits(2, "fast", "absent", "create the folder")
	if d.pid("agent-1") == 0 {
		t.Error("a refused start changed dev.json")
	}
	d.requireValue("k", "kept")
	d.down()

	// A file in the place of the node's folder stops even root, whom permissions do not.
	blocked := t.TempDir()
	must(t, os.WriteFile(filepath.Join(blocked, "agent-1"), nil, 0o600))
	d.launch("--tier", "cold="+blocked+":1GiB").exits(2, `tier "cold": cannot write to `+blocked)
	d.launch("--tier", "cold="+d.dir+"/absent:1GiB").exits(2, `tier "cold"`, "does not exist")
	d.launch("--tier", "cold="+blocked).exits(2, "NAME=PATH:SIZE")
	d.launch("--tier", "cold="+blocked+":1,5GB").exits(2, "is not a size")
	d.launch("--nodes", "0").exits(2, "1 to 32")
	d.launch("--etcd", "nowhere").exits(2, "HOST:PORT")
	d.launch("--dir", t.TempDir()).exits(2, "another cluster's data")
	d.launch("--agent-config", writeFile(t, "skipProfilng: true")).exits(2, "agent-1 could not start", `did you mean "skipProfiling"?`)
	d.up().requireValue("k", "kept")
}

func TestControllerRefusesBadFlags(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	address, controller := taken.Addr().String(), program(t, "kaiso-controller")
	_, port, _ := net.SplitHostPort(address)
	start(t, "", controller).exits(2, "--etcd is missing")
	start(t, "", controller, "--etcd", address, "--repair-after", "0s").exits(2, "at least 1s")
	start(t, "", controller, "--etcd", address, "--default-replicas", "0").exits(2, "give 1 to 5")
	start(t, "", controller, "--etcd", address, "--listen", address).exits(2, "address already in use", "--listen")
	start(t, "", controller, "--etcd", address, "--listen", ":"+port).exits(2, "--allow-insecure-network")
}
