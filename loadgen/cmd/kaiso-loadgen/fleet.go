package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/fleet"
)

func fleetCommand() *cobra.Command {
	var options fleet.Options
	var quota string
	command := &cobra.Command{
		Use:   "fleet",
		Short: "Measure a real etcd and controller under many simulated agents",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			switch options.EtcdQuota, err = size.Parse(quota); {
			case err != nil:
				return fmt.Errorf("--etcd-quota: %w", err)
			case options.EtcdQuota < size.MiB:
				return fmt.Errorf("--etcd-quota is %s: give 1MiB or more", options.EtcdQuota)
			case options.Agents < 30 || options.Agents > 10_000:
				return fmt.Errorf("--agents is %d: give 30 to 10000", options.Agents)
			case options.Shards < 1 || options.Shards > 100_000:
				return fmt.Errorf("--shards is %d: give 1 to 100000", options.Shards)
			}
			return fleet.Run(command.Context(), options, command.OutOrStdout())
		},
	}
	set := command.Flags()
	set.IntVar(&options.Agents, "agents", 1000, "simulated agents")
	set.IntVar(&options.Shards, "shards", 20_000, "shards, of 3 replicas each")
	set.DurationVar(&options.Duration, "duration", 3*time.Minute, "time to measure for, once the cluster is up")
	set.StringVar(&quota, "etcd-quota", "2GiB", "etcd's quota, as a `SIZE`")
	set.StringVar(&options.Dir, "dir", "", "`DIR` on a disk for etcd's data (default: the user's cache folder)")
	return command
}
