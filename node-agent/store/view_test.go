package store_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kaiso.dev/kaiso/node-agent/store"
)

func deviceReads(t *testing.T, node *store.Node) (reads uint64) {
	report, err := node.Report()
	must(t, err)
	for _, tier := range report.Tiers {
		reads += tier.Reads
	}
	return reads
}

func TestViewKeepsItsMomentAndLeavesNoTrace(t *testing.T) {
	node, instance := open(t, twoTiers(t))
	must(t, node.ApplyScheme(allOn("slow")))
	load(t, instance, 300) // They expire at 9.
	view, err := instance.View()
	must(t, err)
	var writes store.Writes
	writes.DeleteRange(store.Data, key(0), key(100))
	writes.Put(store.Data, key(100), []byte("later"), store.Header{})
	writes.Put(store.Data, key(300), []byte("later"), store.Header{})
	must(t, instance.Apply(&writes, 10))
	must(t, instance.Compact())

	before, seen := deviceReads(t, node), 0
	page := store.Page{More: true}
	for span := (store.Range{MaxEntries: 64, MaxBytes: 20_000}); page.More; span.Start = key(seen) {
		must(t, view.Scan(span, &page))
		for i := range page.Len() {
			if entry := page.Entry(i); !bytes.Equal(entry.Key, key(seen)) || !bytes.Equal(entry.Value, value(seen)) {
				t.Fatalf("entry %d is %s: %.20s", seen, entry.Key, entry.Value)
			}
			seen++
		}
	}
	if heat := deviceReads(t, node) - before; seen != 300 || heat != 0 {
		t.Errorf("the view has %d keys, and counted %d reads", seen, heat)
	}
	must(t, instance.Scan(store.Range{Start: key(200), MaxEntries: 1}, &page))
	if deviceReads(t, node) == before {
		t.Error("a scan read no device, so the view had filled the block cache")
	}

	view.Close()
	if err := view.Scan(store.Range{MaxEntries: 1}, &page); !errors.Is(err, store.ErrInvalid) {
		t.Errorf("a closed view gives %v", err)
	}
	writes.DeleteRange(store.Data, key(299), key(300)) // So that the compaction has something to merge.
	must(t, instance.Apply(&writes, 11))
	must(t, instance.Compact())
	if must(t, instance.Scan(store.Range{MaxEntries: 300}, &page)); page.Len() != 2 {
		t.Errorf("%d keys are left once the view has gone", page.Len())
	}
	_, err = instance.View() // The instance closes it.
	must(t, err)
}

func TestVerifyTableSeesPastTheBlockCache(t *testing.T) {
	config := twoTiers(t)
	node, instance := open(t, config)
	must(t, node.ApplyScheme(allOn("slow")))
	load(t, instance, 300)
	must(t, instance.Flush())
	var page store.Page
	must(t, instance.Scan(store.Range{MaxEntries: 300}, &page))
	tables, err := instance.Tables()
	if must(t, err); len(tables) != 1 {
		t.Fatalf("the tables are %v", tables)
	}
	must(t, instance.VerifyTable(tables[0].Name))
	must(t, instance.VerifyTable("999999.sst"))

	paths, _ := filepath.Glob(filepath.Join(config.Tiers[1].Devices[0].Path, "a.*", tables[0].Name))
	file, err := os.OpenFile(paths[0], os.O_WRONLY, 0)
	must(t, err)
	_, err = file.WriteAt([]byte("damage"), int64(tables[0].Bytes/2))
	must(t, errors.Join(err, file.Close()))
	if err := instance.VerifyTable(tables[0].Name); !errors.Is(err, store.ErrCorrupt) || !strings.Contains(err.Error(), tables[0].Name) {
		t.Errorf("got %v", err)
	}
}
