package admin

import (
	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
)

func statusCommand(flags *connect.Flags) *cobra.Command {
	var asJSON, allShards bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show nodes, tiers, schemes and shards",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			cluster, err := getStatus(command, flags)
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(command.OutOrStdout(), cluster)
			}
			return writeStatus(command.OutOrStdout(), cluster, allShards)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&allShards, "shards", false, "list every shard, however many there are")
	return command
}
