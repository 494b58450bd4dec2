package data

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/resume"
	"kaiso.dev/kaiso/cli/transfer"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

const mostShardsAtOnce = 64

func (f *transferFlags) scan(keyspace *kaiso.Keyspace) transfer.Scan {
	return transfer.Scan{Keyspace: keyspace, Range: f.keys(), Parallel: f.parallel, Rate: f.rate}
}

func exportCommand() (*cobra.Command, action) {
	command := &cobra.Command{
		Use:   "export",
		Short: "Write the keyspace, or a range of it, as JSON Lines, which import reads back",
		Example: `  kaiso export --keyspace orders > orders.jsonl
  kaiso export --prefix eu/ --parallel 8 --output eu.jsonl --resume eu.progress`,
		Args: exactArgs(0),
	}
	flags := newTransferFlags(command, 1, mostShardsAtOnce, "read `N` shards at once; with more than 1, the lines are in no order")
	flags.registerResume(command)
	var output string
	command.Flags().StringVarP(&output, "output", "o", "-", "write to `FILE`, which appears once it is whole")

	return command, func(cmd *cobra.Command, keyspace *kaiso.Keyspace, _ []string) error {
		switch {
		case output == "":
			return errors.New("--output needs the name of a file")
		case output == "-" && flags.resume != "":
			return errors.New("standard output cannot be resumed: name a file with --output")
		}
		return flags.transfer(cmd, keyspace, func(job resume.Job) error {
			if output == "-" {
				return flags.scan(keyspace).Export(cmd.Context(), cmd.OutOrStdout(), barBesideOutput(cmd))
			}
			saved, progress, err := flags.openProgress(job, output, output+transfer.PartialSuffix)
			if err != nil {
				return err
			}
			if progress, err = flags.scan(keyspace).ExportFile(cmd.Context(), output, saved, progress, cmd.ErrOrStderr()); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Exported %s (%s).\n", transfer.Count(progress.Records, "key"), humanize.IBytes(progress.Bytes))
			return err
		})
	}
}

func checksumCommand() (*cobra.Command, action) {
	command := &cobra.Command{
		Use:   "checksum",
		Short: "Print a checksum of the keys, values and expiries of the keyspace, or of a range",
		Long: `Print a checksum of the keys, values and expiries of the keyspace, or of a range.

Equal contents give equal checksums, whatever their shards, partitioning and versions.`,
		Example: `  kaiso checksum --keyspace old; kaiso checksum --keyspace new
  kaiso checksum --start a --end m`,
		Args: exactArgs(0),
	}
	flags := newTransferFlags(command, 8, mostShardsAtOnce, "read `N` shards at once")
	var ignoreExpiry bool
	command.Flags().BoolVar(&ignoreExpiry, "ignore-expiry", false, "sum the keys and values alone")

	return command, func(cmd *cobra.Command, keyspace *kaiso.Keyspace, _ []string) error {
		var checksum *transfer.Checksum
		err := flags.transfer(cmd, keyspace, func(resume.Job) (err error) {
			checksum, err = flags.scan(keyspace).Checksum(cmd.Context(), ignoreExpiry, cmd.ErrOrStderr())
			return err
		})
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), checksum)
		}
		return err
	}
}
