package admin

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// swapWork is more than the controller waits for the nodes to pause, and then to follow.
const swapWork = 10 * time.Second

func swapCommand(flags *connect.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "swap NAME NAME", Short: "Exchange the data behind two names, at once for all clients", Args: takes(2),
		Long: `Exchange the data behind two keyspaces' names, at once for all clients. Settings, labels,
quotas and grants stay with the names. Calls wait for a moment, and the same command swaps back.`,
		Example: `  kaiso import tonight.csv --key id --bulk --keyspace prices-next
  kaiso keyspace swap prices prices-next`,
		RunE: func(command *cobra.Command, names []string) error {
			cluster, err := getStatus(command, flags)
			if err != nil {
				return err
			}
			var ids [2]uint64
			for i, name := range names {
				named := where(cluster.Keyspaces, func(k keyspaceView) bool { return k.Name == name && !k.deleted() })
				if len(named) == 0 {
					return fmt.Errorf("no keyspace has the name %q: see `kaiso keyspace list`", name)
				}
				ids[i] = named[0].ID
			}
			request := &kaisov1.SwapKeyspacesRequest{FirstId: ids[0], SecondId: ids[1], FirstName: names[0]}
			response, err := call(command.Context(), flags, swapWork, kaisov1.AdminServiceClient.SwapKeyspaces, request)
			if errors.As(err, new(connect.RefusedError)) {
				return err
			} else if err != nil {
				return fmt.Errorf("%w; before another try, check with `kaiso keyspace list` that %s still has the ID %d", err, names[0], ids[0])
			}
			say(command, "keyspace/%s and keyspace/%s swapped", names[0], names[1])
			warn(command, response.Warnings)
			return nil
		},
	}
}
