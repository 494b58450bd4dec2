// Package data holds the commands that read and write keys.
package data

import (
	"fmt"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// Commands returns put, get, delete, scan, import, export and checksum.
func Commands(flags *connect.Flags) (commands []*cobra.Command) {
	add := func(inBackground bool, builders ...func() (*cobra.Command, action)) {
		for _, build := range builders {
			command, run := build()
			command.RunE = func(cmd *cobra.Command, args []string) error {
				client, err := clientFor(cmd, flags, inBackground)
				if err != nil {
					return err
				}
				defer client.Close()
				return run(cmd, client.Keyspace(flags.Keyspace), args)
			}
			commands = append(commands, command)
		}
	}
	add(false, putCommand, getCommand, deleteCommand, scanCommand)
	add(true, importCommand, exportCommand, checksumCommand)
	return commands
}

func clientFor(cmd *cobra.Command, flags *connect.Flags, inBackground bool) (*kaiso.Client, error) {
	flags, err := flags.For(cmd, inBackground)
	if err != nil {
		return nil, err
	}
	return flags.Client()
}

// action is the body of a command, given the keyspace that the flags name.
type action func(cmd *cobra.Command, keyspace *kaiso.Keyspace, args []string) error

func exactArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("wrong number of arguments (%d); usage: %s", len(args), cmd.UseLine())
		}
		return nil
	}
}
