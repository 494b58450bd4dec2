package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/node-agent/store"
)

func unlogged(t *testing.T) store.Config {
	config := twoTiers(t)
	config.Unlogged = true
	return config
}

func TestFlushedReadsSeeOnlyWhatIsDurable(t *testing.T) {
	_, instance := open(t, unlogged(t))
	load(t, instance, 2)
	reads := store.Reads{Flushed: true}
	reads.Add(store.Data, key(1))
	for _, want := range []error{store.ErrNotFound, nil} {
		must(t, instance.Get(&reads))
		if _, err := reads.Result(0); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
		must(t, instance.Flush())
	}
}

func TestAnExportIsImportedOnAnotherNode(t *testing.T) {
	_, instance := open(t, unlogged(t))
	load(t, instance, 300)
	export, err := instance.Export()
	must(t, err)
	defer export.Close()

	receiver, _ := open(t, unlogged(t))
	if _, err := receiver.Import("b", nil); !errors.Is(err, store.ErrInvalid) {
		t.Fatalf("an import of no files: %v", err)
	}
	imported, err := receiver.Import("b", export.Files())
	must(t, err)
	defer imported.Close()
	_, err = io.Copy(imported, export)
	must(t, err)
	must(t, imported.Finish())

	copied, err := receiver.OpenInstance("b")
	must(t, err)
	defer copied.Close()
	var page store.Page
	must(t, copied.Scan(store.Range{MaxEntries: 1000}, &page))
	if page.Len() != 300 || !bytes.Equal(page.Entry(299).Value, value(299)) {
		t.Fatalf("the copy has %d keys, or a wrong value", page.Len())
	}
}

func TestMiddleAndEstimateGoByBytes(t *testing.T) {
	// The last tenth of the keys has half of the bytes.
	for _, c := range []struct{ keys, prefixBytes int }{{100, 0}, {10_000, 0}, {10_000, 200}} {
		_, instance := open(t, unlogged(t))
		var keys [][]byte
		var writes store.Writes
		for i := range c.keys {
			keys = append(keys, fmt.Appendf(nil, "%s%05d", strings.Repeat("\xff", c.prefixBytes), i))
			size := 500
			if i >= c.keys/10*9 {
				size *= 9
			}
			writes.Put(store.Data, keys[i], make([]byte, size-len(keys[i])), store.Header{})
		}
		total := uint64(writes.Bytes())
		writes.Put(store.State, []byte("state"), make([]byte, 1000), store.Header{})
		must(t, instance.Apply(&writes, 0))
		if size, _ := instance.Estimate(nil, nil); size < total/10 {
			t.Errorf("%+v: the estimate of %d bytes in a memtable is %d", c, total, size)
		}

		for _, r := range []struct {
			start, end []byte
			percent    int
		}{{nil, nil, 88}, {nil, keys[c.keys/2], 25}, {keys[c.keys/10*9], nil, 95}} {
			middle, err := instance.Middle(r.start, r.end)
			must(t, err)
			at, found := slices.BinarySearchFunc(keys, middle, bytes.Compare)
			if percent := at * 100 / c.keys; !found || percent < r.percent-4 || percent > r.percent+4 {
				t.Errorf("%+v: the middle is key %d, want about %d%%", c, at, r.percent)
			}
		}
		must(t, instance.Flush())
		if size, _ := instance.Estimate(nil, keys[c.keys/10*9]); size < total/3 || size > total*6/10 {
			t.Errorf("%+v: the estimate of half of %d bytes is %d", c, total, size)
		}
	}
}

func TestMiddleOfFewKeys(t *testing.T) {
	_, instance := open(t, unlogged(t))
	var writes store.Writes
	writes.Put(store.Data, []byte("a"), make([]byte, 4<<20), store.Header{})
	for _, key := range []string{"b", "c", "d"} {
		writes.Put(store.Data, []byte(key), nil, store.Header{})
	}
	must(t, instance.Apply(&writes, 0))
	for _, c := range []struct{ start, end, want string }{
		{"", "", "b"}, {"", "c", "b"}, {"", "b", "a"}, {"d", "", "d"}, {"e", "", ""}, {"c", "b", ""},
	} {
		got, err := instance.Middle([]byte(c.start), []byte(c.end))
		if string(got) != c.want || errors.Is(err, store.ErrNotFound) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
