// Package dev is `kaiso dev`: a real cluster on loopback, under one supervising process.
package dev

import (
	"errors"
	"fmt"
	"log"
	"math"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/internal/etcdschema"
)

const maxNodes, maxDefaultReplicas = 32, 3

type options struct {
	dir         string
	nodes, port int
	tiers       []string
	agentConfig string
	etcd        []string
	secured     bool
}

// Command returns the command.
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "dev --dir DIR",
		Short: "Run a cluster on this machine",
		Long: `Run etcd, a controller and agents on loopback, with a keyspace "default"
that has a replica on each agent, up to three.

It prints "ready HOST:PORT" once it serves, and then "dashboard URL". It restarts a
process that dies, and stops on SIGINT or SIGTERM. The same arguments reopen the data.`,
		Example: `  kaiso dev --dir ./cluster --nodes 3
  kaiso dev --dir ./cluster --tier nvme=/mnt/nvme:20GiB --tier hdd=/mnt/hdd:500GiB`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := o.validate(); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			// A script may close our output once it has read "ready". That must not end the cluster.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			err := run(ctx, o, command.OutOrStdout(), log.New(command.ErrOrStderr(), "", 0))
			if ctx.Err() != nil {
				return nil
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.dir, "dir", "", "`DIR` for etcd, configs, logs and dev.json; it is created if need be")
	flags.IntVar(&o.nodes, "nodes", 1, "number of agents")
	flags.IntVar(&o.port, "port", 7400, "port of the first agent, which the others follow; 0 picks free ports")
	flags.StringArrayVar(&o.tiers, "tier", nil, "a tier as `NAME=PATH:SIZE`, with SIZE for each node; repeat it, fastest first (default: two under DIR)")
	flags.StringVar(&o.agentConfig, "agent-config", "", "`FILE` of agent settings to merge over the generated ones")
	flags.StringSliceVar(&o.etcd, "etcd", nil, "members of an etcd to use in place of its own, as comma-separated `HOST:PORT`")
	flags.BoolVar(&o.secured, "secure", false, "use TLS and access control, with certificates and an admin's token in DIR/certs")
	return command
}

func (o options) validate() error {
	for _, member := range o.etcd {
		if _, _, err := net.SplitHostPort(strings.TrimPrefix(member, "http://")); err != nil {
			return fmt.Errorf("--etcd has %q: give each member as HOST:PORT", member)
		}
		if err := etcdschema.CheckScheme(member, o.secured); err != nil {
			return fmt.Errorf("--etcd: %w", err)
		}
	}
	switch {
	case o.dir == "":
		return errors.New("--dir is missing: name a folder for the cluster's data, as in `kaiso dev --dir ./cluster`")
	case o.nodes < 1 || o.nodes > maxNodes:
		return fmt.Errorf("--nodes is %d: give 1 to %d", o.nodes, maxNodes)
	case o.port < 0 || o.port > math.MaxUint16-o.nodes+1:
		return fmt.Errorf("--port is %d: give 1 to %d, or 0 for free ports", o.port, math.MaxUint16-o.nodes+1)
	}
	return nil
}

func agentName(index int) string { return fmt.Sprintf("agent-%d", index+1) }

func (o options) agentAddress(index int) string {
	if o.port == 0 {
		return anyPort
	}
	return fmt.Sprintf("127.0.0.1:%d", o.port+index)
}
