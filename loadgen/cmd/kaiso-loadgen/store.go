package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/target"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// storeFlags choose a cluster, or an engine in this process.
type storeFlags struct {
	cluster connect.Flags
	tiers   []string
	engine  string
}

func (f *storeFlags) register(command *cobra.Command) {
	f.cluster.Register(command)
	command.Flags().StringArrayVar(&f.tiers, "tier", nil,
		"run the engine in this process, with a tier `NAME=PATH:SIZE`; repeat it, fastest first")
	command.Flags().StringVar(&f.engine, "engine", "", "with --tier, the `ENGINE` of a new store: lsm, the default, or vlog")
	for _, other := range []string{"endpoint", "keyspace", "timeout"} {
		command.MarkFlagsMutuallyExclusive("tier", other)
	}
}

func (f *storeFlags) open(records uint64, screen *console.Console) (_ runner.Store, closeStore func(), _ error) {
	if len(f.tiers) == 0 {
		if f.engine != "" {
			return nil, nil, errors.New("--engine needs --tier: a cluster's keyspace has its own")
		}
		client, err := f.cluster.Client()
		if err != nil {
			return nil, nil, err
		}
		return target.Remote{Keyspace: client.Keyspace(f.cluster.Keyspace)}, func() { client.Close() }, nil
	}
	config := store.Config{SkipProfiling: true}
	for _, text := range f.tiers {
		tier, err := parseTier(text)
		if err != nil {
			return nil, nil, fmt.Errorf("--tier %q: %w", text, err)
		}
		config.Tiers = append(config.Tiers, tier)
	}
	engine, err := target.OpenEngine(config, store.Engine(f.engine), 1, records)
	if err != nil {
		return nil, nil, err
	}
	if err := profileOnce(engine.Node, screen); err != nil {
		engine.Close()
		return nil, nil, err
	}
	return engine, engine.Close, nil
}

// checkScans refuses a keyspace whose scans are out of key order, which would pass for lost data.
func (f *storeFlags) checkScans(ctx context.Context) error {
	if len(f.tiers) > 0 {
		return nil
	}
	keyspace, err := describeKeyspace(ctx, f.cluster)
	if keyspace.GetPartitioning() == kaisov1.Partitioning_PARTITIONING_HASH {
		return fmt.Errorf("the workload scans, and keyspace %q is partitioned by hash: choose a, b, c, d or f, or a keyspace partitioned by range", f.cluster.Keyspace)
	}
	return err
}

// describeKeyspace asks each endpoint in turn.
func describeKeyspace(ctx context.Context, cluster connect.Flags) (*kaisov1.KeyspaceRoutes, error) {
	var failures []error
	for _, endpoint := range cluster.Endpoints() {
		var routes *kaisov1.GetRoutesResponse
		err := connect.WithConnection(&cluster, endpoint, func(connection *grpc.ClientConn) (err error) {
			ctx, cancel := context.WithTimeout(ctx, cluster.Timeout)
			defer cancel()
			routes, err = kaisov1.NewRouteServiceClient(connection).GetRoutes(ctx, &kaisov1.GetRoutesRequest{Keyspace: cluster.Keyspace})
			return err
		})
		if err == nil {
			return routes.GetKeyspace(), nil
		}
		failures = append(failures, fmt.Errorf("ask %s for the keyspace %q: %s", endpoint, cluster.Keyspace, status.Convert(err).Message()))
	}
	return nil, errors.Join(failures...)
}

// parseTier keeps to a subfolder, so that it never opens an agent's devices.
func parseTier(text string) (store.Tier, error) {
	name, rest, _ := strings.Cut(text, "=")
	colon := strings.LastIndex(rest, ":")
	if name == "" || colon <= 0 {
		return store.Tier{}, errors.New("write a tier as NAME=PATH:SIZE, such as disk=/var/tmp/kaiso:10GiB")
	}
	capacity, err := size.Parse(rest[colon+1:])
	if err != nil {
		return store.Tier{}, err
	}
	path, err := filepath.Abs(filepath.Join(rest[:colon], "loadgen"))
	if err != nil {
		return store.Tier{}, err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return store.Tier{}, fmt.Errorf("%w: name a folder that exists, and that you may write to", err)
	}
	return target.Tier(name, path, uint64(capacity)), nil
}

// profileOnce measures new devices before the run, where an agent would do so during it.
func profileOnce(node *store.Node, screen *console.Console) error {
	report, err := node.Report()
	if err != nil || len(report.Tiers) == 1 {
		return err
	}
	for _, tier := range report.Tiers {
		if tier.Devices[0].Profile == nil {
			if err := screen.Wait("profiling the "+tier.Name+" tier", func() error { return node.Profile(tier.Name) }); err != nil {
				return err
			}
		}
	}
	return nil
}
