// Command kaiso reads and writes keys, runs a cluster for development, and manages clusters.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/admin"
	"kaiso.dev/kaiso/cli/backup"
	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/data"
	"kaiso.dev/kaiso/cli/dev"
	"kaiso.dev/kaiso/cli/rocksdb"
	"kaiso.dev/kaiso/cli/terminal"
	"kaiso.dev/kaiso/cli/whatif"
	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/version"
)

const (
	exitDone = iota
	exitNotFoundOrConditionFailed
	exitFailed
)

func main() {
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) (exitStatus int) {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if err == nil {
		return exitDone
	}
	// An error may quote a key or a file's name. Cobra indents its suggestions with tabs.
	for line := range strings.SplitSeq("kaiso: "+strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(stderr, terminal.Escape(strings.ReplaceAll(line, "\t", "  ")))
	}
	// Status 1 promises that nothing changed.
	if (errors.Is(err, kaiso.ErrNotFound) || errors.Is(err, kaiso.ErrConditionFailed)) && !errors.Is(err, kaiso.ErrMayHaveApplied) {
		return exitNotFoundOrConditionFailed
	}
	return exitFailed
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "kaiso",
		Short: "A key-value service on tiered storage",
		Long: `Kaiso is a key-value service on tiered storage.

Start a cluster with "kaiso dev --dir DIR", then try "kaiso put" and "kaiso get".
Exit status: 0 done, 1 not found or condition failed, 2 anything else.`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee \"%s --help\". An argument that begins with - goes after --", err, cmd.CommandPath())
	})
	flags := new(connect.Flags)
	flags.Register(root)
	root.AddCommand(data.Commands(flags)...)
	root.AddCommand(backup.Commands(flags)...)
	root.AddCommand(admin.Commands(flags)...)
	root.AddCommand(dev.Command())
	root.AddCommand(whatif.Command())
	root.AddCommand(rocksdb.GatherCommand())
	return root
}
