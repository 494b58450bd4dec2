package admin

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func featureLevelCommand(flags *connect.Flags) *cobra.Command {
	raise := &cobra.Command{
		Use: "raise LEVEL", Short: "Turn on a level that every node supports; older releases can then no longer join", Args: takes(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			level, err := strconv.ParseUint(arguments[0], 10, 32)
			if err != nil {
				return errors.New("LEVEL must be a number: `kaiso feature-level` shows those that the nodes support")
			}
			request := &kaisov1.RaiseFeatureLevelRequest{Level: uint32(level)}
			if _, err = call(command.Context(), flags, 0, kaisov1.AdminServiceClient.RaiseFeatureLevel, request); err == nil {
				say(command, "the feature level is %d", level)
			}
			return err
		},
	}
	command := group("feature-level", "Show the cluster's feature level, and those that its nodes support", raise)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, err := getStatus(command, flags)
		if err != nil {
			return err
		}
		p := newPage(command.OutOrStdout())
		p.line("The feature level is %d.", cluster.FeatureLevel)
		p.row("NODE", "STATE", "SUPPORTS")
		for _, node := range cluster.Nodes {
			p.row(node.Name, node.State, fmt.Sprint(node.FeatureLevel))
		}
		return p.Flush()
	}
	return command
}
