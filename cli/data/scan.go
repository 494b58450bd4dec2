package data

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/records"
	"kaiso.dev/kaiso/cli/terminal"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// shownCharacters is how much of a value the readable listing shows.
const shownCharacters = 200

func scanCommand() (*cobra.Command, action) {
	command := &cobra.Command{Use: "scan", Short: "List keys and values in order", Args: exactArgs(0)}
	var options kaiso.ScanOptions
	var selected rangeFlags
	var asJSON bool
	selected.register(command)
	command.Flags().BoolVar(&options.Reverse, "reverse", false, "list from the last key to the first")
	command.Flags().IntVar(&options.Limit, "limit", 0, "list at most `N` keys; 0 means all")
	command.Flags().BoolVar(&asJSON, "json", false, "write one JSON object a line, with whole values")

	return command, func(cmd *cobra.Command, keyspace *kaiso.Keyspace, _ []string) error {
		if options.Limit < 0 {
			return fmt.Errorf("--limit must not be negative, but is %d", options.Limit)
		}
		if err := selected.check(); err != nil {
			return err
		}
		format := appendReadable
		if asJSON {
			format = records.AppendExported
		}
		return list(cmd, keyspace.Scan(cmd.Context(), selected.keys(), options), format)
	}
}

// barBesideOutput is where a command that writes to standard output may draw a bar.
func barBesideOutput(cmd *cobra.Command) io.Writer {
	// A listing on the terminal, or piped to a program that writes there, would run through the bar.
	if terminal.IsRegularFile(cmd.OutOrStdout()) {
		return cmd.ErrOrStderr()
	}
	return io.Discard
}

type lineFormat func(to, key, value []byte, expiresAt time.Time) ([]byte, error)

func list(cmd *cobra.Command, entries iter.Seq2[kaiso.Entry, error], format lineFormat) error {
	progress := terminal.NewProgress(barBesideOutput(cmd), "writing", terminal.UnknownTotal)
	defer progress.Finish()

	output := bufio.NewWriterSize(cmd.OutOrStdout(), 64<<10)
	var line []byte
	for entry, err := range entries {
		if err == nil {
			line, err = format(line[:0], entry.Key, entry.Value, entry.ExpiresAt)
		}
		if err == nil {
			_, err = output.Write(line)
		}
		if err != nil {
			return cmp.Or(output.Flush(), err)
		}
		progress.Add(len(line))
	}
	return output.Flush()
}

func appendReadable(to, key, value []byte, expiresAt time.Time) ([]byte, error) {
	shown := fmt.Sprintf("%.*s", shownCharacters, value)
	to = fmt.Appendf(to, "%s\t%s", terminal.Escape(string(key)), terminal.Escape(shown))
	if len(shown) < len(value) {
		to = fmt.Appendf(to, "... (%s)", humanize.IBytes(uint64(len(value))))
	}
	if !expiresAt.IsZero() {
		to = fmt.Appendf(to, "\t(expires %s)", expiresAt.UTC().Format(time.RFC3339))
	}
	return append(to, '\n'), nil
}
