package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// killOnceSaved kills a transfer once its progress file counts some records, and returns how many.
func killOnceSaved(t *testing.T, p *process, path string) int {
	t.Helper()
	saved := func() int {
		var file struct {
			State struct{ Progress struct{ Records int } }
		}
		text, _ := os.ReadFile(path)
		_ = json.Unmarshal(text, &file) // It may not be there yet.
		return file.State.Progress.Records
	}
	eventually(t, "saved progress", func() bool { return saved() > 0 || !running(p.command.Process.Pid) })
	p.stop(syscall.SIGKILL)
	p.exits(-1)
	return saved()
}

func TestKilledTransfersResumeToTheSameChecksum(t *testing.T) {
	const rows, keys = 3000, 2000
	d, folder := newDev(t).up(), t.TempDir()
	d.apply("Keyspace", "ranged", "initialSplits: [k05, k1, k15]").exits(0)
	d.apply("Keyspace", "hashed", "partitioning: hash, initialShards: 5").exits(0)
	var table strings.Builder
	table.WriteString("id,row,text\n")
	for row := range rows {
		fmt.Fprintf(&table, "k%04d,%d,%s\n", row*7%keys, row, strings.Repeat("x", 200))
	}
	input, progress, output := filepath.Join(folder, "in.csv"), filepath.Join(folder, "progress"), filepath.Join(folder, "out.jsonl")
	checksum := func(keyspace string, flags ...string) string {
		return d.kaiso(append([]string{"checksum", "--keyspace", keyspace}, flags...)...).exits(0)
	}
	must(t, os.WriteFile(input, []byte(table.String()), 0o600))
	d.kaiso("import", input, "--key", "id").exits(0)
	whole := checksum("default")
	requireTexts(t, whole, fmt.Sprint("keys=", keys))

	// The rate makes the first run last 20 seconds or more.
	importInto := func(keyspace, rate string) *process {
		return d.kaiso("import", input, "--key", "id", "--keyspace", keyspace, "--resume", progress, "--rate", rate)
	}
	if done := killOnceSaved(t, importInto("hashed", "24KiB"), progress); done >= rows || checksum("hashed") == whole {
		t.Fatalf("the import was not killed halfway, but after %d records", done)
	}
	importInto("ranged", "0").exits(2, "cannot resume", `the keyspace "hashed"`)
	must(t, os.WriteFile(input, []byte(strings.Replace(table.String(), ",2999,", ",2990,", 1)), 0o600))
	importInto("hashed", "0").exits(2, "cannot resume", "has changed")
	must(t, os.WriteFile(input, []byte(table.String()), 0o600))
	requireTexts(t, importInto("hashed", "0").exits(0), "resumed after", "1,000 repeated a key")
	if got := checksum("hashed"); got != whole {
		t.Fatalf("the resumed import has %s, and the whole one %s", got, whole)
	}

	export := func(rate string) *process {
		return d.kaiso("export", "--keyspace", "hashed", "--parallel", "3", "--output", output, "--resume", progress, "--rate", rate)
	}
	killOnceSaved(t, export("24KiB"), progress)
	if _, err := os.Stat(output); err == nil {
		t.Fatal("half an export looks whole")
	}
	partial, err := os.ReadFile(output + ".partial")
	must(t, err)
	must(t, os.WriteFile(output+".partial", partial[1:], 0o600))
	export("0").exits(2, "no longer holds what was exported")
	must(t, os.WriteFile(output+".partial", append(partial, `{"key":"torn`...), 0o600))
	requireTexts(t, export("0").exits(0), "Exported 2,000 keys")
	if got := d.kaiso("import", output, "--keyspace", "ranged").exits(0); !strings.Contains(got, "Imported 2,000") || strings.Contains(got, ";") {
		t.Errorf("the resumed export gives: %s", got)
	}

	for _, keys := range [][]string{nil, {"--start", "k0333", "--end", "k1500"}, {"--prefix", "k1"}, {"--start", "k0042", "--end", "k00420"}} {
		if sums := []string{checksum("default", keys...), checksum("ranged", keys...), checksum("hashed", keys...)}; len(slices.Compact(sums)) != 1 {
			t.Errorf("%q: the keyspaces differ: %q", keys, sums)
		}
	}
	for _, keyspace := range []string{"ranged", "hashed"} {
		if d.kaiso("export", "--keyspace", keyspace).exits(0) != d.kaiso("scan", "--json", "--keyspace", keyspace).exits(0) {
			t.Errorf("an export of %s is not in the order of a scan", keyspace)
		}
	}
}

func TestAnImportNoticesThatItsKeyspaceWasReplaced(t *testing.T) {
	d, pipe := newDev(t).up(), filepath.Join(t.TempDir(), "pipe")
	d.apply("Keyspace", "orders", "").exits(0)
	must(t, syscall.Mkfifo(pipe, 0o600))
	importer := d.kaiso("import", pipe, "--key", "id", "--keyspace", "orders")
	var writer *os.File
	eventually(t, "the import to open its input", func() bool {
		writer, _ = os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0) // This fails while nobody reads.
		return writer != nil
	})
	d.kaiso("keyspace", "delete", "orders").exits(0)
	d.apply("Keyspace", "orders", "").exits(0)
	d.kaiso("put", "k", "v", "--keyspace", "orders").exits(0)
	_, err := writer.WriteString("id\n1\n")
	must(t, errors.Join(err, writer.Close()))
	importer.exits(2, `"orders" was replaced meanwhile`)
}
