package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/loopback"
)

const (
	markedName = `<img src=x onerror=alert(1)>`
	markedKey  = `m<script>alert(2)</script>`
)

// cluster has TLS, three agents of which one has markup for a name, and a keyspace "orders" under load.
type cluster struct {
	*rig.Cluster
	t   *testing.T
	url string
}

func startCluster(t *testing.T) cluster {
	t.Helper()
	address := loopback.Reserve(t)
	c := cluster{rig.New(t, rig.Options{Agents: 3, Secure: true, ControllerFlags: []string{"--dashboard-listen", address}}), t, "https://" + address + "/"}
	c.Agents[2].Config["name"] = markedName
	for _, agent := range c.Agents {
		agent.Config["memory"] = fields{"blockCache": "1MiB", "memtables": "8MiB"}
		for i, tier := range agent.Config["tiers"].([]any) {
			// A profile this slow keeps a busy machine's disk from being found slow.
			curve := []fields{{"concurrency": 1, "opsPerSecond": 2 - i, "meanLatencyMicros": 1e6}, {"concurrency": 4, "opsPerSecond": 6 - 4*i}}
			tier.(fields)["profile"] = fields{"readBytes": 4096, "writeBytes": 4096, "reads": curve, "writes": curve}
		}
	}
	c.Start()
	c.Apply("Keyspace", "orders", fmt.Sprintf("replicas: 3, initialSplits: [%q]", markedKey))
	c.Apply("Keyspace", "hidden", "replicas: 3")
	c.AwaitShards("orders", 3)
	c.AwaitShards("hidden", 3)

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	orders := c.Keyspace("orders")
	// Only the shard from markedKey on gets calls. Some fail when a node is killed, which is no matter here.
	repeat := func(call func(key []byte)) {
		load.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				call(fmt.Appendf(nil, "z%d", 37*i%256))
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	value := make([]byte, 16<<10)
	rand.Read(value)
	repeat(func(key []byte) { _, _ = orders.Put(ctx, key, value) })
	for range 8 {
		repeat(func(key []byte) { _, _ = orders.Get(ctx, key) })
	}
	t.Cleanup(func() {
		stop()
		load.Wait()
	})
	return c
}

// trust is the flag by which Chromium takes the controller's certificate, and no other.
func (c cluster) trust() string {
	files := c.Certs.Files(c.Controllers[0].Name)
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	rig.Must(c.t, err)
	hash := sha256.Sum256(pair.Leaf.RawSubjectPublicKeyInfo)
	return "--ignore-certificate-errors-spki-list=" + base64.StdEncoding.EncodeToString(hash[:])
}

// command is `kaiso`, as an admin.
func (c cluster) command(arguments ...string) *exec.Cmd {
	login := c.Login("admin")
	return exec.CommandContext(c.t.Context(), rig.Program(c.t, "kaiso"), append([]string{
		"--endpoint", strings.Join(c.Endpoints(), ","), "--ca", login.CAFile, "--cert", login.CertFile, "--key-file", login.KeyFile,
	}, arguments...)...)
}

// awaitOutput runs `kaiso` until it ends with a status, and its output has some texts.
func (c cluster) awaitOutput(arguments []string, status int, texts ...string) {
	c.t.Helper()
	rig.Eventually(c.t, fmt.Sprintf("kaiso %s to print %q", arguments[0], texts), func() error {
		command := c.command(arguments...)
		output, err := command.CombinedOutput()
		if _, ended := errors.AsType[*exec.ExitError](err); err != nil && !ended {
			c.t.Fatal(err)
		}
		if command.ProcessState.ExitCode() != status || !hasAll(string(output), texts) {
			return fmt.Errorf("%s:\n%s", command.ProcessState, output)
		}
		return nil
	})
}

func hasAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}
