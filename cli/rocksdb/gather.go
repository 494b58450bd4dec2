package rocksdb

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

// GatherCommand returns `kaiso gather`.
func GatherCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "gather FOLDER",
		Short: "Take a program's RocksDB or LevelDB database off its tiers",
		Long: `Bring all files of a database that uses Kaiso's library back into its own FOLDER, the last of
its tiers, and empty the others. RocksDB or LevelDB then opens it without Kaiso.

The database must be closed. If this is interrupted, run it again.`,
		Example:           "  kaiso gather /var/lib/app/rocksdb",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := runTool(cmd.Context(), func(io.Reader) error { return nil }, "gather", args[0])
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s holds the whole database.\n", args[0])
			}
			return err
		},
	}
}
