package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/resume"
	"kaiso.dev/kaiso/cli/rocksdb"
	"kaiso.dev/kaiso/cli/transfer"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

func importCommand() (*cobra.Command, action) {
	command := &cobra.Command{
		Use:   "import PATH",
		Short: "Load a table, JSON, an export, a folder or a RocksDB database; - reads standard input",
		Long: `Load keys from a file, a folder or standard input (-).

With --key, PATH is CSV, TSV, JSON or JSON Lines: the key is FIELD, and the value is the
record as JSON. Without it, PATH is the output of export, or a folder, in which each
file's relative path is the key and its contents the value. A folder that holds a
closed RocksDB database gives its keys and values instead, unless --files is set.

Of records with the same key the last wins, or with --if-absent the first. What cannot
be imported is reported, the rest is imported, and the exit status is 2.

With --bulk the records are sorted in TMPDIR, which needs room for all of them, and shards
store them as table files. That spares them flushes and compactions, and leaves their caches alone.`,
		Example: `  kaiso import customers.csv --key id
  kaiso import ./photos --keyspace photos
  kaiso import /var/lib/app/rocksdb --column-family users --bulk
  kaiso import orders.jsonl --if-absent --rate 20MiB --resume orders.progress
  kaiso import prices.csv --key id --bulk --keyspace prices-next
  kaiso export --keyspace old | kaiso import - --keyspace new`,
		Args: exactArgs(1),
	}
	flags := newTransferFlags(command, 256, 1024, "have `N` puts in flight, or with --bulk N chunks, 4 unless given")
	flags.registerResume(command)
	var format records.Options
	var ifAbsent, bulk, asFiles bool
	var family string
	command.Flags().StringVar(&format.KeyField, "key", "", "the column or `FIELD` that holds each record's key")
	command.Flags().IntVar(&format.HeaderLine, "header-line", 0, "take line `N` for a table's header, where it is not found unaided")
	command.Flags().BoolVar(&format.LowercaseColumns, "lowercase-columns", false, "store the names of a table's columns in lower case")
	command.Flags().StringVar(&family, "column-family", "", "the `NAME` to read, of a RocksDB database that has several")
	command.Flags().BoolVar(&asFiles, "files", false, "read a folder's files, even if they are a RocksDB database")
	command.Flags().BoolVar(&ifAbsent, "if-absent", false, "never overwrite a key that exists")
	command.Flags().BoolVar(&bulk, "bulk", false, "sort the records, and load them as table files")

	return command, func(cmd *cobra.Command, keyspace *kaiso.Keyspace, args []string) error {
		switch {
		case cmd.Flags().Changed("key") && strings.TrimSpace(format.KeyField) == "":
			return errors.New("--key needs the name of a column or field")
		case cmd.Flags().Changed("header-line") && format.HeaderLine < 1:
			return fmt.Errorf("--header-line is %d, but lines count from 1", format.HeaderLine)
		}
		if bulk {
			if flags.mostParallel = kaiso.MaxLoadParallel; !cmd.Flags().Changed("parallel") {
				flags.parallel = kaiso.DefaultLoadParallel
			}
		}
		job, err := importOf(args[0], cmd.InOrStdin(), format)
		switch {
		case err != nil:
			return err
		case !asFiles && args[0] != "-" && rocksdb.IsDatabase(args[0]):
			job.Read = func(sink records.Sink) error { return rocksdb.Read(cmd.Context(), args[0], family, sink) }
		case family != "":
			return fmt.Errorf("%s is not read as a RocksDB database: leave out --column-family", args[0])
		}
		if job.Stream && flags.resume != "" {
			return errors.New("standard input and pipes cannot be resumed: save the input as a file, or leave out --resume")
		}
		job.Keys, job.Rate, job.FirstWins, job.Messages = flags.span(), flags.rate, ifAbsent, cmd.ErrOrStderr()
		return flags.transfer(cmd, keyspace, func(target resume.Job) (err error) {
			target.IfAbsent, target.Bulk = ifAbsent, bulk
			if job.ProgressFile, job.Progress, err = flags.openProgress(target, args[0]); err != nil {
				return err
			}
			if bulk {
				return runImport(cmd, func(ctx context.Context) (transfer.Summary, error) { return job.RunBulk(ctx, keyspace, flags.parallel) })
			}
			puts := transfer.StartPuts(cmd.Context(), keyspace, flags.parallel, ifAbsent)
			defer puts.Close()
			job.Sink = puts
			return runImport(cmd, job.Run)
		})
	}
}

func runImport(cmd *cobra.Command, run func(context.Context) (transfer.Summary, error)) error {
	summary, err := run(cmd.Context())
	if err == nil || summary.Stored > 0 {
		fmt.Fprintln(cmd.OutOrStdout(), summary)
	}
	if err == nil && summary.LeftOut > 0 {
		return fmt.Errorf("%s could not be imported", transfer.Count(summary.LeftOut, "item"))
	}
	return err
}

// importOf returns an import with its input set: a file, a folder, a pipe or standard input.
func importOf(path string, stdin io.Reader, format records.Options) (transfer.Import, error) {
	if path == "-" {
		return transfer.Import{Stream: true, Read: func(sink records.Sink) error { return records.ReadText(stdin, path, format, sink) }}, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return transfer.Import{}, err
	case info.IsDir() && format != records.Options{}:
		return transfer.Import{}, fmt.Errorf("%s is a folder, whose keys are the files' paths: leave out --key and the flags for tables, or name one file", path)
	case info.IsDir():
		return transfer.Import{Read: func(sink records.Sink) error { return records.ReadFolder(path, sink) }}, nil
	}
	return transfer.Import{Stream: !info.Mode().IsRegular(), Read: func(sink records.Sink) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return records.ReadText(file, path, format, sink)
	}}, nil
}
