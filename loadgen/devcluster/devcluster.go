// Package devcluster runs `kaiso dev` as a child process.
package devcluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/signin"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/child"
	"kaiso.dev/kaiso/node-agent/store"
)

const callTimeout = time.Minute // A benchmark measures a write stall; it does not fail on one.

// Cluster is some agents, with a controller and etcd.
type Cluster struct {
	Endpoints []string
	Keyspace  *kaiso.Keyspace

	program, dir string
	config       kaiso.Config
	client       *kaiso.Client
	process      *child.Process
}

// manifest is dev.json, which is written once the cluster serves.
type manifest struct {
	Endpoints []string
	Processes []Agent
	TLS       struct{ CA, TokenFile string }
}

// Program finds `kaiso` beside the running program.
func Program() (string, error) {
	program, err := child.Beside("kaiso")
	if err != nil {
		return "", fmt.Errorf("kaiso must lie beside this program, where `make build` puts it: %w", err)
	}
	return program, nil
}

// Options change how a cluster is run and called.
type Options struct {
	// Flags and Variables, each NAME=VALUE, go to `kaiso dev`.
	Flags, Variables []string
	// MemoryBudget, unless 0, replaces the config's block cache.
	MemoryBudget size.Bytes
	// Client gets the cluster's endpoints and credentials, and a timeout.
	Client kaiso.Config
}

// Start runs a cluster whose agents each have the config's tiers, profiles, memory and engine sizes,
// and returns once it serves. Its other files go in dir. It runs until Stop, or until ctx ends.
func Start(ctx context.Context, dir string, nodes int, config store.Config) (*Cluster, error) {
	return Options{}.Start(ctx, dir, nodes, config)
}

// Start is the function Start, with these options.
func (o Options) Start(ctx context.Context, dir string, nodes int, config store.Config) (*Cluster, error) {
	program, err := Program()
	if err != nil {
		return nil, err
	}
	c := &Cluster{program: program, dir: filepath.Join(dir, "dev"), config: o.Client}
	arguments, err := agentArguments(dir, config, o.MemoryBudget)
	if err != nil {
		return nil, err
	}
	arguments = slices.Concat([]string{"dev", "--dir", c.dir, "--port", "0", "--nodes", fmt.Sprint(nodes)}, arguments, o.Flags)
	if c.process, err = child.StartWith(ctx, o.Variables, filepath.Join(dir, "output.log"), program, arguments...); err != nil {
		return nil, err
	}
	err = c.process.Await(func() error {
		m, err := c.manifest()
		c.Endpoints, c.config.Endpoints, c.config.Timeout, c.config.CAFile = m.Endpoints, m.Endpoints, callTimeout, m.TLS.CA
		if err == nil && m.TLS.TokenFile != "" {
			c.config.Token, err = signin.ReadToken(m.TLS.TokenFile)
		}
		return err
	})
	if err == nil {
		c.client, err = c.Connect()
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	c.Keyspace = c.client.Keyspace("default")
	return c, nil
}

// Connect returns a further client, with connections of its own.
func (c *Cluster) Connect() (*kaiso.Client, error) { return kaiso.New(c.config) }

// ConnectAtLowPriority is like Connect, for background work.
func (c *Cluster) ConnectAtLowPriority() (*kaiso.Client, error) {
	config := c.config
	config.LowPriority = true
	return kaiso.New(config)
}

func (c *Cluster) manifest() (m manifest, err error) {
	text, err := os.ReadFile(filepath.Join(c.dir, "dev.json"))
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	return m, err
}

// Kaiso runs a client command against the cluster, and returns its standard output.
// Its progress and its complaints go to screen.
func (c *Cluster) Kaiso(ctx context.Context, screen io.Writer, arguments ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, c.program, append(arguments, "--endpoint", strings.Join(c.Endpoints, ","))...)
	command.Stderr = screen
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("kaiso %s: %w", arguments[0], err)
	}
	return output, err
}

// ApplyKeyspace creates or changes a keyspace. The spec is the inside of a YAML flow mapping.
func (c *Cluster) ApplyKeyspace(ctx context.Context, name, spec string) error {
	file := filepath.Join(c.dir, "keyspace.yaml")
	document := fmt.Appendf(nil, "{apiVersion: kaiso.dev/v1alpha1, kind: Keyspace, metadata: {name: %s}, spec: {%s}}\n", name, spec)
	if err := os.WriteFile(file, document, 0o600); err != nil {
		return err
	}
	var complaints strings.Builder
	if _, err := c.Kaiso(ctx, &complaints, "apply", "-f", file); err != nil {
		return fmt.Errorf("%w: %s", err, &complaints)
	}
	return nil
}

// Stop ends the cluster's processes and waits for them.
func (c *Cluster) Stop() {
	if c.client != nil {
		c.client.Close()
	}
	c.process.Stop()
}
