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
	"strings"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/loadgen/child"
	"kaiso.dev/kaiso/node-agent/store"
)

const callTimeout = time.Minute // A benchmark measures a write stall; it does not fail on one.

// Cluster is some agents, with a controller and etcd.
type Cluster struct {
	Endpoints []string
	Keyspace  *kaiso.Keyspace

	program, dir string
	client       *kaiso.Client
	process      *child.Process
}

// manifest is dev.json, which is written once the cluster serves.
type manifest struct {
	Endpoints []string
	Processes []Agent
}

// Program finds `kaiso` beside the running program.
func Program() (string, error) {
	program, err := child.Beside("kaiso")
	if err != nil {
		return "", fmt.Errorf("kaiso must lie beside this program, where `make build` puts it: %w", err)
	}
	return program, nil
}

// Start runs a cluster whose agents each have the config's tiers, profiles, memory and engine sizes,
// and returns once it serves. Its other files go in dir. It runs until Stop, or until ctx ends.
func Start(ctx context.Context, dir string, nodes int, config store.Config) (*Cluster, error) {
	program, err := Program()
	if err != nil {
		return nil, err
	}
	c := &Cluster{program: program, dir: filepath.Join(dir, "dev")}
	arguments, err := agentArguments(dir, config)
	if err != nil {
		return nil, err
	}
	arguments = append([]string{"dev", "--dir", c.dir, "--port", "0", "--nodes", fmt.Sprint(nodes)}, arguments...)
	if c.process, err = child.Start(ctx, filepath.Join(dir, "output.log"), program, arguments...); err != nil {
		return nil, err
	}
	err = c.process.Await(func() error {
		m, err := c.manifest()
		c.Endpoints = m.Endpoints
		return err
	})
	if err == nil {
		c.client, err = kaiso.New(kaiso.Config{Endpoints: c.Endpoints, Timeout: callTimeout})
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	c.Keyspace = c.client.Keyspace("default")
	return c, nil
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

// Stop ends the cluster's processes and waits for them.
func (c *Cluster) Stop() {
	if c.client != nil {
		c.client.Close()
	}
	c.process.Stop()
}
