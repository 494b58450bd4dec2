// Package admin holds the commands that manage a cluster.
package admin

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/terminal"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const pollEvery = 500 * time.Millisecond

// Commands returns the commands.
func Commands(flags *connect.Flags) []*cobra.Command {
	return []*cobra.Command{
		applyCommand(flags), statusCommand(flags), topCommand(flags), doctorCommand(flags),
		explainCommand(flags), schemeCommand(flags), profileCommand(flags),
		nodeCommand(flags), deviceCommand(flags), keyspaceCommand(flags), policyCommand(flags), shardCommand(flags), featureLevelCommand(flags),
		scrubCommand(flags), recoverCommand(flags), certsCommand(), tokenCommand(flags), accessCommand(flags),
	}
}

// group holds subcommands. It refuses a word that names none, where cobra would show help and succeed.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}

// takes is cobra.ExactArgs, with the usage for its error.
func takes(n int) cobra.PositionalArgs {
	return func(command *cobra.Command, arguments []string) error {
		if len(arguments) != n {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		return nil
	}
}

func getStatus(command *cobra.Command, flags *connect.Flags) (clusterView, error) {
	response, err := call(command.Context(), flags, 0, kaisov1.AdminServiceClient.GetStatus, &kaisov1.GetStatusRequest{})
	if err != nil {
		return clusterView{}, err
	}
	return viewOfCluster(response), nil
}

// say prints a line of the command's result.
func say(command *cobra.Command, format string, arguments ...any) {
	fmt.Fprintln(command.OutOrStdout(), terminal.Escape(fmt.Sprintf(format, arguments...)))
}

func warn(command *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(command.ErrOrStderr(), "warning:", terminal.Escape(warning))
	}
}

// await polls until nothing is pending, and shows each new text of what is. A limit of 0 is none.
func await(command *cobra.Command, limit time.Duration, poll func() (pending string, err error)) error {
	var shown string
	for began := time.Now(); ; time.Sleep(pollEvery) {
		pending, err := poll()
		switch {
		case err != nil || pending == "":
			return err
		case limit > 0 && time.Since(began) > limit:
			return fmt.Errorf("not done after %s, though what was ordered goes on: %s", limit, pending)
		case pending != shown:
			shown = pending
			fmt.Fprintln(command.ErrOrStderr(), terminal.Escape(pending))
		}
	}
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
