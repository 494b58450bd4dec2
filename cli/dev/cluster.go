package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/localetcd"
)

const anyPort = localetcd.AnyPort

type cluster struct {
	options
	log       *log.Logger
	programs  string // The folder of kaiso-agent and kaiso-controller.
	lock      *os.File
	tiers     []tier
	overrides overrides
	security  security
	client    *clientv3.Client
	manifest  *manifest
	children  sync.WaitGroup
}

func run(ctx context.Context, o options, output io.Writer, log *log.Logger) (err error) {
	c := &cluster{options: o, log: log}
	if c.programs, err = findPrograms(); err != nil {
		return err
	}
	if c.lock, err = lockFolder(o.dir); err != nil {
		return err
	}
	defer c.lock.Close()
	c.manifest = &manifest{path: filepath.Join(o.dir, "dev.json"), log: log, pids: map[string]int{}}
	os.Remove(c.manifest.path) // A killed run leaves one, whose process IDs may be anyone's by now.
	defer os.Remove(c.manifest.path)
	if err := c.prepare(); err != nil {
		return err
	}

	if o.secured {
		watching, stopWatching := context.WithCancel(ctx)
		defer stopWatching()
		if c.security, err = c.secure(watching); err != nil {
			return err
		}
	}

	var etcdStopped <-chan struct{}
	if len(c.etcd) == 0 {
		etcd, err := localetcd.Start(o.dir, anyPort, localetcd.Secured(c.security.etcd, c.security.log)...)
		if err != nil {
			return err
		}
		defer etcd.Close()
		c.etcd, etcdStopped = []string{etcd.Endpoint()}, etcd.Stopped()
	}
	if c.client, err = etcdschema.Connect(c.etcd, etcdschema.Secured(c.security.reader)); err != nil {
		return err
	}
	defer c.client.Close()
	if err := c.checkNodesKept(ctx); err != nil {
		return err
	}

	defer c.children.Wait()
	ctx, stopChildren := context.WithCancel(ctx)
	defer stopChildren()
	endpoints, err := c.startChildren(ctx)
	if err != nil {
		return err
	}
	if err := c.manifest.publish(endpoints, c.security); err != nil {
		return err
	}
	if admin := c.security.admin; o.secured {
		log.Printf("call it as its admin with: --ca %s --token-file %s", admin.CAFile, c.security.tokenFile)
	}
	fmt.Fprintf(output, "ready %s\ndashboard %s\n", endpoints[0], c.manifest.dashboard)
	select {
	case <-ctx.Done():
		return nil
	case <-etcdStopped:
		return errors.New("etcd stopped: see " + filepath.Join(o.dir, "etcd.log"))
	}
}

func (c *cluster) prepare() (err error) {
	if err := c.checkPorts(); err != nil {
		return err
	}
	if c.tiers, err = findTiers(c.options); err != nil {
		return err
	}
	if c.overrides, err = readOverrides(c.agentConfig, c.tiers); err != nil {
		return err
	}
	for _, t := range c.tiers {
		for i := range c.nodes {
			if err := t.createFolder(agentName(i)); err != nil {
				return err
			}
		}
		if t.inMemory {
			c.log.Printf("warning: tier %s is on tmpfs, which stands in for pmem: a reboot or a power cut loses its data", t.name)
		}
	}
	return nil
}

// startChildren returns the agents' addresses once all of them serve.
func (c *cluster) startChildren(ctx context.Context) (addresses []string, err error) {
	process := c.newChild("controller", controllerProgram, anyPort, nil)
	process.arguments = func(address string) ([]string, error) {
		return append([]string{
			"--etcd", strings.Join(c.etcd, ","), "--listen", address, "--dashboard-listen", cmp.Or(process.dashboard.Host, anyPort),
			"--create-default-keyspace", "--default-replicas", strconv.Itoa(min(c.nodes, maxDefaultReplicas)),
		}, c.security.controllerFlags()...), nil
	}
	controller, err := c.start(ctx, process)
	if err != nil {
		return nil, err
	}
	var agents []agent
	for i := range c.nodes {
		name := agentName(i)
		if c.removed(ctx, name) {
			continue
		}
		config := filepath.Join(c.dir, name+".yaml")
		address, err := c.start(ctx, c.newChild(name, agentProgram, c.agentAddress(i), func(address string) ([]string, error) {
			return []string{"--config", config}, c.writeAgentConfig(config, name, address)
		}))
		if err != nil {
			return nil, err
		}
		agents, addresses = append(agents, agent{name, address}), append(addresses, address)
	}
	if len(agents) == 0 {
		return nil, fmt.Errorf("every agent of --nodes %d was removed: raise it", c.nodes)
	}
	return addresses, c.awaitServing(ctx, controller, agents)
}

func (c *cluster) newChild(name, program, address string, arguments func(string) ([]string, error)) *child {
	return &child{
		name: name, program: filepath.Join(c.programs, program), logPath: filepath.Join(c.dir, name+".log"),
		arguments: arguments, address: address,
	}
}
