package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func twoTiers(t *testing.T) store.Config {
	tier := func(name, driver string) store.Tier {
		return store.Tier{Name: name, Driver: driver, AllowVolatile: true,
			Devices: []store.Device{{Path: t.TempDir(), CapacityBytes: 256 << 20}}}
	}
	return store.Config{Tiers: []store.Tier{tier("fast", "pmem"), tier("slow", "posix")}, SkipProfiling: true}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, config store.Config) (*store.Node, *store.Instance) {
	t.Helper()
	node, err := store.Open(config)
	must(t, err)
	t.Cleanup(node.Close)
	instance, err := node.OpenOrCreateInstance("a", store.LSM)
	must(t, err)
	t.Cleanup(instance.Close)
	return node, instance
}

func key(i int) []byte   { return fmt.Appendf(nil, "key-%04d", i) }
func value(i int) []byte { return bytes.Repeat(key(i), i) }

func load(t *testing.T, instance *store.Instance, count int) {
	t.Helper()
	var writes store.Writes
	for i := range count {
		writes.Put(store.Data, key(i), value(i), store.Header{Version: uint64(i + 1), WrittenAtMs: 5, ExpiresAtMs: 9})
	}
	must(t, instance.Apply(&writes, 5))
}

func allOn(tier string) *kaisov1.Scheme {
	scheme := &kaisov1.Scheme{Version: 1, LogTier: tier}
	for range 7 {
		scheme.Levels = append(scheme.Levels, &kaisov1.LevelScheme{Tier: tier})
	}
	return scheme
}

func TestGetReturnsValuesAndHeadersFromEachTier(t *testing.T) {
	for _, tier := range []string{"fast", "slow"} {
		node, instance := open(t, twoTiers(t))
		must(t, node.ApplyScheme(allOn(tier)))
		load(t, instance, 300)
		must(t, instance.Flush())

		var reads store.Reads
		for i := range 301 {
			reads.Add(store.Data, key(i))
		}
		for range 2 { // The first overflows the buffer, and the second fits it.
			must(t, instance.Get(&reads))
			for i := range 300 {
				entry, err := reads.Result(i)
				must(t, err)
				if want := (store.Header{Version: uint64(i + 1), WrittenAtMs: 5, ExpiresAtMs: 9}); entry.Header != want ||
					!bytes.Equal(entry.Value, value(i)) {
					t.Fatalf("%s: key %d reads as %+v", tier, i, entry)
				}
			}
			if _, err := reads.Result(300); !errors.Is(err, store.ErrNotFound) {
				t.Fatalf("%s: an absent key gives %v", tier, err)
			}
		}
	}
}

func TestNoWaitRefusesOnlySlowDevices(t *testing.T) {
	for tier, want := range map[string]error{"fast": nil, "slow": store.ErrWouldBlock} {
		node, instance := open(t, twoTiers(t))
		must(t, node.ApplyScheme(allOn(tier)))
		load(t, instance, 10)
		must(t, instance.Flush())
		reads := store.Reads{NoWait: true}
		reads.Add(store.Data, key(3))
		must(t, instance.Get(&reads))
		if _, err := reads.Result(0); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", tier, err, want)
		}
	}
}

func TestGetStopsAtMaxBytes(t *testing.T) {
	_, instance := open(t, twoTiers(t))
	load(t, instance, 10)
	reads := store.Reads{MaxBytes: len(value(5))}
	reads.Add(store.Data, key(5))
	reads.Add(store.Data, key(6))
	must(t, instance.Get(&reads))
	_, first := reads.Result(0)
	if _, second := reads.Result(1); first != nil || !errors.Is(second, store.ErrBusy) {
		t.Fatalf("got %v and %v", first, second)
	}
}

func TestScanKeepsToItsSpaceAndBounds(t *testing.T) {
	_, instance := open(t, twoTiers(t))
	load(t, instance, 10)
	var writes store.Writes
	writes.Put(store.State, key(99), nil, store.Header{})
	writes.Delete(store.Data, key(1))
	writes.DeleteRange(store.Data, key(5), nil)
	writes.DeleteRange(store.Data, key(4), key(2))
	must(t, instance.Apply(&writes, 0))

	for want, scan := range map[string]store.Range{
		"0 2 3 4 false": {MaxEntries: 4},
		"4 3 true":      {MaxEntries: 2, Reverse: true},
		"2 3 false":     {MaxEntries: 9, Start: key(1), End: key(4)},
		"0 true":        {MaxEntries: 9, MaxBytes: 1},
		"99 false":      {MaxEntries: 9, Space: store.State},
		"false":         {MaxEntries: 9, Start: key(4), End: key(1)},
	} {
		var page store.Page
		must(t, instance.Scan(scan, &page))
		got := ""
		for i := range page.Len() {
			var number int
			_, err := fmt.Sscanf(string(page.Entry(i).Key), "key-%d", &number)
			must(t, err)
			got += fmt.Sprint(number, " ")
		}
		if got += fmt.Sprint(page.More); got != want {
			t.Errorf("%+v gives %q, want %q", scan, got, want)
		}
	}
}

func TestEverythingSurvivesAReopen(t *testing.T) {
	config := twoTiers(t)
	var before store.Identity
	t.Run("write", func(t *testing.T) {
		node, instance := open(t, config)
		load(t, instance, 10)
		must(t, instance.Checkpoint("b"))
		must(t, node.JoinCluster("c1"))
		must(t, node.PutRecord("routes", []byte("\x00text\n")))
		must(t, node.ApplyScheme(allOn("slow")))
		var err error
		before, err = node.Identity()
		must(t, err)
	})

	node, _ := open(t, config)
	identity, err := node.Identity()
	must(t, err)
	record, err := node.Record("routes")
	must(t, err)
	labels, err := node.Instances()
	must(t, err)
	report, err := node.Report()
	must(t, err)
	if identity != before || identity.ClusterID != "c1" || string(record) != "\x00text\n" ||
		fmt.Sprint(labels) != "[a b]" || report.GetScheme().GetLogTier() != "slow" {
		t.Fatalf("found %v, %q, %v and %v", identity, record, labels, report.GetScheme())
	}
	must(t, node.DropInstance("b"))
	if _, err := node.OpenInstance("b"); !errors.Is(err, store.ErrNotFound) {
		t.Fatalf("a dropped instance gives %v", err)
	}
}

func TestFailuresHaveAKindAndACause(t *testing.T) {
	config := twoTiers(t)
	node, _ := open(t, config)
	must(t, node.JoinCluster("c1"))
	_, second := store.Open(config)
	_, reopened := node.OpenInstance("a")
	_, absent := node.Record("none")
	_, tiny := store.Open(store.Config{Tiers: config.Tiers, MemtableBytes: 1})
	for _, c := range []struct {
		got, kind error
		cause     string
	}{
		{second, store.ErrBusy, "another Kaiso process"},
		{reopened, store.ErrBusy, "is open"},
		{absent, store.ErrNotFound, "none"},
		{tiny, store.ErrInvalid, "memtable"},
		{node.JoinCluster("c2"), store.ErrInvalid, "belong to cluster c1"},
		{node.ApplyScheme(allOn("tape")), store.ErrInvalid, `tier "tape"`},
		{node.PutRecord("../up", nil), store.ErrInvalid, "record name"},
	} {
		if !errors.Is(c.got, c.kind) || !strings.Contains(c.got.Error(), c.cause) {
			t.Errorf("got %v, want %v about %q", c.got, c.kind, c.cause)
		}
	}
}
