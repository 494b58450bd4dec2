// Package data holds the commands that read and write keys.
package data

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// backgroundTimeout is the default for each call of a transfer, which a busy cluster serves last.
const backgroundTimeout = 2 * time.Minute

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
	if flags.Timeout <= 0 {
		return nil, fmt.Errorf("--timeout must be positive, not %v", flags.Timeout)
	}
	config, err := flags.Config()
	if err != nil {
		return nil, err
	}
	if inBackground && !cmd.Flags().Changed("low-priority") {
		config.LowPriority = true
	}
	if inBackground && !cmd.Flags().Changed("timeout") {
		config.Timeout = backgroundTimeout
	}
	return kaiso.New(config)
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
