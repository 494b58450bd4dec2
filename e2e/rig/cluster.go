// Package rig gives a test a cluster of real processes on loopback, and ways to break it.
//
// Everything lasts until the test ends. Methods fail the test in place of returning an
// error, so they belong on the test's own goroutine.
package rig

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
)

// Patience bounds every wait. It is generous, since no test asserts speed.
const Patience = 2 * time.Minute

const shownLogBytes = 16 << 10

// Options shape a cluster.
type Options struct {
	Agents int
	// Controllers is 1 if 0.
	Controllers     int
	ControllerFlags []string
	// AgentConfig is YAML whose top-level fields replace the rig's own in each agent's config.
	AgentConfig string
	// Proxies puts each agent behind a proxy, for Cut.
	Proxies bool
	// Faults runs each agent on a fault driver.
	Faults bool
	// Secure turns on TLS and access control. The rig's own clients are admins. It rules out Proxies.
	Secure bool
}

// Cluster is an etcd, controllers and agents.
type Cluster struct {
	Etcd        *Etcd
	Controllers []*Controller
	Agents      []*Agent
	// Certs has a certificate for each process, under its name, and for "admin". It is set with Options.Secure.
	Certs certs.Folder

	t       *testing.T
	dir     string
	options Options
}

// Start returns a cluster once all of its agents have registered. It has no keyspace.
func Start(t *testing.T, options Options) *Cluster {
	t.Helper()
	c := New(t, options)
	c.Start()
	return c
}

// New returns a cluster of which only etcd runs, so that a test can adjust the agents first.
func New(t *testing.T, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, dir: t.TempDir(), options: options}
	t.Cleanup(c.reviewLogs)
	if options.Secure {
		c.Certs = NewCerts(t)
		c.issue(certs.Admin, adminName)
	}
	c.Etcd = c.newEtcd()
	for range cmp.Or(options.Controllers, 1) {
		c.addController()
	}
	for range options.Agents {
		c.AddAgent()
	}
	return c
}

// Start starts each process that is not running, and waits until every agent is up.
func (c *Cluster) Start() {
	c.t.Helper()
	var launched []*Process
	for _, p := range c.processes() {
		if !p.Running() {
			p.Launch()
			launched = append(launched, p)
		}
	}
	for _, p := range launched {
		p.awaitListening()
	}
	c.awaitAgents()
}

func (c *Cluster) processes() (all []*Process) {
	for _, controller := range c.Controllers {
		all = append(all, controller.Process)
	}
	for _, agent := range c.Agents {
		all = append(all, agent.Process)
	}
	return all
}

// Endpoints lists where clients reach the agents.
func (c *Cluster) Endpoints() (endpoints []string) {
	for _, agent := range c.Agents {
		endpoints = append(endpoints, agent.Endpoint)
	}
	return endpoints
}

// Keyspace returns a keyspace of a new SDK client, whose calls have all the Patience.
func (c *Cluster) Keyspace(name string) *kaiso.Keyspace {
	c.t.Helper()
	return c.Client(c.Login(adminName)).Keyspace(name)
}

// Client returns a new SDK client, whose calls have all the Patience.
func (c *Cluster) Client(login signin.Login) *kaiso.Client {
	c.t.Helper()
	client, err := kaiso.New(kaiso.Config{
		Endpoints: c.Endpoints(), Timeout: Patience,
		CAFile: login.CAFile, CertFile: login.CertFile, KeyFile: login.KeyFile, ServerName: login.ServerName, Token: login.Token,
	})
	Must(c.t, err)
	c.t.Cleanup(func() { client.Close() })
	return client
}

// reviewLogs shows the end of each log of a failed test, and keeps them whole in a folder.
func (c *Cluster) reviewLogs() {
	if !c.t.Failed() {
		return
	}
	kept, err := os.MkdirTemp("", "kaiso-logs-")
	Must(c.t, err)
	for _, p := range c.processes() {
		log := p.Log()
		c.t.Logf("the log of %s ends:\n%s", p.Name, log[max(0, len(log)-shownLogBytes):])
		Must(c.t, os.WriteFile(filepath.Join(kept, p.Name+".log"), []byte(log), 0o600))
	}
	c.t.Logf("the whole logs are in %s", kept)
}

// Eventually waits until check returns nil, and fails with its last error after Patience.
func Eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(50 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
}

// Must fails the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Program returns the path of a program in KAISO_BIN, or else in the checkout's bin/.
func Program(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("KAISO_BIN"), filepath.Join(checkout(), "bin")), name))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		Must(t, fmt.Errorf("%w: run `make build`, or set KAISO_BIN to the folder of the programs", err))
	}
	return path
}

// checkout finds the module's root from a test's working folder.
func checkout() string {
	dir, _ := os.Getwd() // Program reports what is missing.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}
