package rig

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"

	"kaiso.dev/kaiso/e2e/faults"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/loopback"
)

// smallNode makes a few megabytes flush, compact and cut the commit log.
const smallNode = `
skipProfiling: true
memory: {blockCache: 8MiB, memtables: 8MiB}
engine: {memtableSize: 256KiB, tableFileSize: 256KiB, baseLevelSize: 1MiB, backgroundThreads: 2}
replication: {logSize: 4MiB}
tiers:
  - {name: fast, driver: pmem, devices: [{path: %q, capacity: 128MiB}]}
  - {name: slow, driver: posix, devices: [{path: %q, capacity: 1GiB}]}
`

// Agent is a kaiso-agent with the tiers "fast" and "slow".
type Agent struct {
	*Process
	// ID is the node's ID, from Cluster.Start on.
	ID string
	// Endpoint is the address that it advertises.
	Endpoint string
	// Fast and Slow are the tiers' folders.
	Fast, Slow string
	// Config is written to the config file at each start.
	Config map[string]any
	// Faults is set with Options.Faults.
	Faults *faults.Driver

	cluster *Cluster
	proxy   *proxy
}

// AddAgent adds an agent that does not run yet. Cluster.Start starts it.
func (c *Cluster) AddAgent() *Agent {
	c.t.Helper()
	name := fmt.Sprintf("agent-%d", len(c.Agents)+1)
	root := filepath.Join(c.dir, name)
	a := &Agent{Fast: filepath.Join(root, "fast"), Slow: filepath.Join(root, "slow"), cluster: c}
	Must(c.t, os.MkdirAll(a.Fast, 0o700))
	Must(c.t, os.MkdirAll(a.Slow, 0o700))

	a.Config = map[string]any{"name": name, "etcd": map[string]any{"endpoints": []string{c.Etcd.Endpoint}}}
	for _, text := range []string{fmt.Sprintf(smallNode, a.Fast, a.Slow), c.options.AgentConfig} {
		var fields map[string]any
		Must(c.t, yaml.Unmarshal([]byte(text), &fields))
		maps.Copy(a.Config, fields)
	}
	if c.options.Secure {
		a.Config["tls"] = c.issue(certs.Node, name)
	}
	a.ChangeAddress()
	if c.options.Faults {
		var err error
		a.Faults, err = faults.New(root)
		Must(c.t, err)
		c.t.Cleanup(a.Faults.Close)
	}
	a.Process = c.newProcess(name, func() *exec.Cmd {
		text, err := yaml.Marshal(a.Config)
		Must(c.t, err)
		Must(c.t, os.WriteFile(root+".yaml", text, 0o600))
		command := exec.Command(Program(c.t, "kaiso-agent"), "--config", root+".yaml")
		if a.Faults != nil {
			command.Env = append(os.Environ(), a.Faults.Env()...)
		}
		return command
	})
	c.Agents = append(c.Agents, a)
	return a
}

// ChangeAddress gives an agent that is not running a new Endpoint, as a new pod would have.
func (a *Agent) ChangeAddress() {
	t := a.cluster.t
	t.Helper()
	listen := loopback.Reserve(t)
	a.Endpoint = listen
	if a.cluster.options.Proxies {
		a.proxy = newProxy(t, listen)
		a.Endpoint = a.proxy.address()
	}
	a.Config["listen"], a.Config["advertise"] = listen, a.Endpoint
}

// Kill is Process.Kill. With Options.Faults, what the agent had not synced stays at risk from a later CutPower.
func (a *Agent) Kill() {
	a.t.Helper()
	if a.Faults != nil && a.Running() {
		a.note("killed")
		Must(a.t, a.Faults.Kill())
	}
	a.Process.Kill()
}

// CutPower ends the agent, and leaves its files as a power cut could have. It needs Options.Faults.
func (a *Agent) CutPower(seed uint64) {
	a.t.Helper()
	a.note("power cut")
	Must(a.t, a.Faults.CutPower(seed))
	a.Wait()
}

// Dial returns a connection to the agent as a client's, for calls that must reach this very node.
func (a *Agent) Dial() *grpc.ClientConn { return Dial(a.t, a.Endpoint, a.cluster.Login(adminName)) }

// Cut silently stops all that one agent sends to another, until Heal. It needs Options.Proxies.
// As with TCP across a broken network, nothing is refused, and what was sent arrives after Heal.
func (c *Cluster) Cut(from, to *Agent) {
	from.note("cut to " + to.Name)
	to.note("cut from " + from.Name)
	to.proxy.cut(from.ID)
}

// Isolate cuts both directions between an agent and every other. Clients and etcd still reach it.
func (c *Cluster) Isolate(agent *Agent) {
	for _, other := range c.Agents {
		if other != agent {
			c.Cut(agent, other)
			c.Cut(other, agent)
		}
	}
}

// CutClients cuts all clients from an agent.
func (c *Cluster) CutClients(agent *Agent) {
	agent.note("cut from clients")
	agent.proxy.cut(anyClient)
}

// Heal ends every cut.
func (c *Cluster) Heal() {
	for _, agent := range c.Agents {
		agent.note("network healed")
		agent.proxy.heal()
	}
}

// Held counts the times that a cut has held something back.
func (c *Cluster) Held() (times int64) {
	for _, agent := range c.Agents {
		times += agent.proxy.held.Load()
	}
	return times
}
