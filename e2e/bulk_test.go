package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestABulkImportGivesWhatPutsGiveAndIsSwappedIn(t *testing.T) {
	const rows, keys = 3000, 2000
	d, folder := newDev(t).up(), t.TempDir()
	for _, name := range []string{"live", "next"} {
		d.apply("Keyspace", name, "partitioning: hash, initialShards: 12").exits(0)
	}
	var table strings.Builder
	table.WriteString("id,row,text\n")
	for row := range rows {
		fmt.Fprintf(&table, "k%d,%d,%s\n", row*7%keys, row, strings.Repeat("x", 200))
	}
	input, progress := filepath.Join(folder, "in.csv"), filepath.Join(folder, "progress")
	must(t, os.WriteFile(input, []byte(table.String()), 0o600))
	checksum := func(keyspace string) string { return d.kaiso("checksum", "--keyspace", keyspace).exits(0) }
	importInto := func(keyspace string, flags ...string) *process {
		return d.kaiso(append([]string{"import", input, "--key", "id", "--keyspace", keyspace}, flags...)...)
	}
	if plain, bulk := importInto("default").exits(0), importInto("live", "--bulk").exits(0); plain != bulk || checksum("default") != checksum("live") {
		t.Fatalf("puts give %s, and a bulk load %s", plain, bulk)
	}

	// The rate makes the first run last 15 seconds or more.
	if done := killOnceSaved(t, importInto("next", "--bulk", "--resume", progress, "--rate", "24KiB"), progress); done >= keys {
		t.Fatalf("the import was not killed halfway, but after %d records", done)
	}
	importInto("next", "--resume", progress).exits(2, "cannot resume", "--bulk=true")
	importInto("next", "--bulk", "--parallel", "17").exits(2, "give 1 to 16")
	requireTexts(t, importInto("next", "--bulk", "--resume", progress).exits(0), "resumed after", "1,000 repeated a key")
	if got, want := checksum("next"), checksum("default"); got != want {
		t.Fatalf("the resumed import has %s, and the whole one %s", got, want)
	}

	for keyspace, flags := range map[string][]string{"default": {"--if-absent"}, "next": {"--if-absent", "--bulk"}} {
		d.kaiso("put", "k1", "mine", "--keyspace", keyspace).exits(0)
		d.kaiso("delete", "k7", "--keyspace", keyspace).exits(0)
		requireTexts(t, importInto(keyspace, flags...).exits(0), "Imported 1 record", "passed over 2,999")
	}
	d.kaiso("keyspace", "swap", "live", "default").exits(2, "differ in engine, replicas, partitioning or groups")
	d.kaiso("keyspace", "swap", "live", "nxt").exits(2, `no keyspace has the name "nxt"`)
	d.kaiso("keyspace", "swap", "live", "live").exits(2, "with itself: name two\n")
	var swap *process
	eventually(t, "a swap that the node is not too busy for", func() bool {
		swap = d.kaiso("keyspace", "swap", "live", "next")
		return swap.wait() == 0 || !strings.Contains(swap.stderr.String(), "nothing was swapped")
	})
	requireTexts(t, swap.exits(0), "swapped")
	if want := checksum("default"); checksum("live") != want || checksum("next") == want {
		t.Error("the names were not swapped")
	}
}
