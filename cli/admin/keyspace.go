package admin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func keyspaceCommand(flags *connect.Flags) *cobra.Command {
	return group("keyspace", "List, swap, delete and bring back keyspaces", listCommand(flags), swapCommand(flags), deleteCommand(flags), undeleteCommand(flags))
}

func listCommand(flags *connect.Flags) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "list", Short: "List the keyspaces, with the deleted ones that can be brought back", Args: takes(0),
		RunE: func(command *cobra.Command, _ []string) error {
			cluster, err := getStatus(command, flags)
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(command.OutOrStdout(), map[string]any{"keyspaces": cluster.Keyspaces})
			}
			p := newPage(command.OutOrStdout())
			p.keyspaces(cluster.Keyspaces)
			return p.Flush()
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func deleteCommand(flags *connect.Flags) *cobra.Command {
	var grace time.Duration
	command := onKeyspace(flags, "delete", "Free a keyspace's name now, and its data after a grace period", false,
		func(command *cobra.Command, keyspace keyspaceView) error {
			request := &kaisov1.DeleteKeyspaceRequest{KeyspaceId: keyspace.ID, Grace: durationpb.New(grace)}
			response, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.DeleteKeyspace, request)
			if err != nil {
				return err
			}
			if response.PurgeAt == nil {
				say(command, "keyspace/%s purged", keyspace.Name)
			} else {
				say(command, "keyspace/%s deleted; `kaiso keyspace undelete %[1]s` brings it back until %s",
					keyspace.Name, response.PurgeAt.AsTime().Format(time.RFC3339))
			}
			warn(command, response.Warnings)
			return nil
		})
	command.Flags().DurationVar(&grace, "grace", 24*time.Hour, "how long the data stays; 0 purges it at once, for good")
	return command
}

func undeleteCommand(flags *connect.Flags) *cobra.Command {
	var name string
	command := onKeyspace(flags, "undelete", "Bring a deleted keyspace back", true, func(command *cobra.Command, keyspace keyspaceView) error {
		request := &kaisov1.UndeleteKeyspaceRequest{KeyspaceId: keyspace.ID, Name: name}
		response, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.UndeleteKeyspace, request)
		if err == nil {
			say(command, "keyspace/%s undeleted", cmp.Or(name, keyspace.Name))
			warn(command, response.Warnings)
		}
		return err
	})
	command.Flags().StringVar(&name, "as", "", "give it this `NAME`, if another keyspace has taken its own")
	return command
}

// onKeyspace runs on the one keyspace with a name, which deleted ones may share. Of several, it
// takes the deleted one only if preferDeleted is set, and never guesses at a purge.
func onKeyspace(flags *connect.Flags, verb, short string, preferDeleted bool, run func(*cobra.Command, keyspaceView) error) *cobra.Command {
	var id uint64
	command := &cobra.Command{
		Use: verb + " NAME", Short: short, Args: takes(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			cluster, err := getStatus(command, flags)
			if err != nil {
				return err
			}
			named := where(cluster.Keyspaces, func(k keyspaceView) bool { return k.Name == arguments[0] && (id == 0 || k.ID == id) })
			preferred := where(named, func(k keyspaceView) bool { return k.deleted() == preferDeleted })
			switch {
			case len(named) == 0 && id != 0:
				return fmt.Errorf("no keyspace has the name %q and the ID %d: see `kaiso keyspace list`", arguments[0], id)
			case len(named) == 0:
				return fmt.Errorf("no keyspace has the name %q, or it is purged: see `kaiso keyspace list`", arguments[0])
			case len(named) == 1:
				return run(command, named[0])
			case len(preferred) == 1 && (preferDeleted || !command.Flags().Changed("grace")):
				return run(command, preferred[0])
			}
			ids := each(named, func(k keyspaceView) string { return fmt.Sprint(k.ID) })
			return fmt.Errorf("the keyspaces with the IDs %s all have or had the name %s: see `kaiso keyspace list`, and choose one with --id",
				strings.Join(ids, ", "), arguments[0])
		},
	}
	command.Flags().Uint64Var(&id, "id", 0, "the keyspace's `ID`, where deleted ones share the name")
	return command
}
