package kaiso_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/limits"
)

func detailsOf(t *testing.T, err error) *kaiso.Error {
	t.Helper()
	details, ok := errors.AsType[*kaiso.Error](err)
	if !ok {
		t.Fatalf("got %v, want a *kaiso.Error", err)
	}
	return details
}

func TestValuesOfEverySizeComeBack(t *testing.T) {
	keyspace, ctx := newKeyspace(t), t.Context()
	key := bytes.Repeat([]byte{0xff, 0}, limits.KeyBytes/2)
	for _, size := range []int{0, 1, 1024, 100_000, limits.ValueBytes} {
		value := bytes.Repeat([]byte{byte(size), 0, 0xfe}, size)[:size]
		version := must(keyspace.Put(ctx, key, value))
		if entry := must(keyspace.Get(ctx, key)); !bytes.Equal(entry.Value, value) || entry.Version != version || !entry.ExpiresAt.IsZero() {
			t.Errorf("%d bytes at version %d came back as %d at version %d", size, version, len(entry.Value), entry.Version)
		}
	}
	wantError(t, keyspace.Delete(ctx, key), nil, notApplied)
	wantError(t, errorOf(keyspace.Get(ctx, key, kaiso.MaxStaleness(time.Second))), kaiso.ErrNotFound, notApplied)
}

func TestConditions(t *testing.T) {
	keyspace, ctx, key := newKeyspace(t), t.Context(), b("k")
	wantError(t, errorOf(keyspace.Put(ctx, key, nil, kaiso.IfPresent())), kaiso.ErrConditionFailed, notApplied)
	version := must(keyspace.Put(ctx, key, nil, kaiso.IfVersion(0)))
	for _, condition := range []kaiso.WriteOption{kaiso.IfAbsent(), kaiso.IfVersion(version + 1)} {
		err := keyspace.Delete(ctx, key, condition)
		wantError(t, err, kaiso.ErrConditionFailed, notApplied)
		if details := detailsOf(t, err); details.CurrentVersion != version || details.BatchIndex != -1 {
			t.Errorf("got version %d and index %d", details.CurrentVersion, details.BatchIndex)
		}
	}
	wantError(t, keyspace.Delete(ctx, key, kaiso.IfVersion(version)), nil, notApplied)
}

func TestExpiry(t *testing.T) {
	keyspace, ctx, key := newKeyspace(t), t.Context(), b("k")
	wantExpiry := func(want time.Time) {
		t.Helper()
		if got := must(keyspace.Get(ctx, key)).ExpiresAt; !got.Equal(want) {
			t.Errorf("expires at %v, want %v", got, want)
		}
	}
	at := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	must(keyspace.Put(ctx, key, b("1"), kaiso.ExpireAt(at)))
	must(keyspace.Put(ctx, key, b("2"), kaiso.KeepExpiry()))
	must(keyspace.Increment(ctx, key, 1))
	wantExpiry(at)
	must(keyspace.Touch(ctx, key, kaiso.NeverExpire()))
	wantExpiry(time.Time{})
	must(keyspace.Touch(ctx, key, kaiso.TTL(time.Millisecond)))
	eventually(t, "the key expires", func() bool { return errors.Is(errorOf(keyspace.Get(ctx, key)), kaiso.ErrNotFound) })
	wantError(t, errorOf(keyspace.Touch(ctx, key, kaiso.NeverExpire())), kaiso.ErrNotFound, notApplied)
}

func TestCountersAndBatches(t *testing.T) {
	keyspace, ctx, key := newKeyspace(t), t.Context(), b("k")
	results := must(keyspace.Batch(ctx, kaiso.Delete(key), kaiso.Put(key, b("40")), kaiso.Touch(key), kaiso.Increment(key, 2)))
	if len(results) != 4 || results[0].Version != 0 || results[3].Counter != 42 {
		t.Errorf("got %+v", results)
	}
	_, err := keyspace.Batch(ctx, kaiso.Put(key, b("text")), kaiso.Increment(key, 1))
	wantError(t, err, kaiso.ErrNotACounter, notApplied)
	if index := detailsOf(t, err).BatchIndex; index != 1 {
		t.Errorf("failed at %d", index)
	}
	wantError(t, errorOf(keyspace.Batch(ctx, kaiso.Delete(key), kaiso.Delete(b("other group")))), kaiso.ErrInvalid, notApplied)
	wantError(t, errorOf(keyspace.Increment(ctx, key, math.MaxInt64)), kaiso.ErrOverflow, notApplied)
	if got := must(keyspace.Increment(ctx, key, -50)).Counter; got != -8 {
		t.Errorf("got %d: a failed write changed the counter", got)
	}
}

func TestTheLargestBatchAndMultiGet(t *testing.T) {
	keyspace, ctx, key := newKeyspace(t), t.Context(), b("k")
	value := make([]byte, limits.BatchBytes/4-len(key))
	must(keyspace.Batch(ctx, slices.Repeat([]kaiso.Write{kaiso.Put(key, value)}, 4)...))
	results := must(keyspace.MultiGet(ctx, [][]byte{key, b("absent"), key, key, key, key}))
	if len(results[0].Value) != len(value) || len(results[2].Value) != len(value) {
		t.Errorf("got %v and %v", results[0].Err, results[2].Err)
	}
	wantError(t, results[1].Err, kaiso.ErrNotFound, notApplied)
	wantError(t, results[5].Err, kaiso.ErrLimitExceeded, notApplied)
}

func TestScansAndRangeDeletes(t *testing.T) {
	keyspace, ctx := newKeyspace(t), t.Context()
	for _, key := range strings.Fields("a b1 b2 b3 c") {
		must(keyspace.Put(ctx, b(key), b("value")))
	}
	wantKeys(t, keyspace, kaiso.Range{}, kaiso.ScanOptions{PageBytes: 1}, "a b1 b2 b3 c")
	wantKeys(t, keyspace, kaiso.Range{Prefix: b("b")}, kaiso.ScanOptions{PageBytes: 1, Reverse: true, Limit: 2}, "b3 b2")
	wantKeys(t, keyspace, kaiso.Range{Start: b("b2"), End: b("c")}, kaiso.ScanOptions{}, "b2 b3")
	wantKeys(t, keyspace, kaiso.Range{Start: b("c"), End: b("a")}, kaiso.ScanOptions{}, "")

	page := must(keyspace.ScanPage(ctx, kaiso.Range{}, kaiso.ScanOptions{Limit: 2, KeysOnly: true}))
	if len(page.Entries) != 2 || page.Entries[0].Value != nil {
		t.Errorf("got %+v", page)
	}
	wantKeys(t, keyspace, kaiso.Range{}, kaiso.ScanOptions{Cursor: page.Cursor}, "b2 b3 c")

	wantError(t, keyspace.DeleteRange(ctx, kaiso.Range{Prefix: b("b")}), nil, notApplied)
	wantKeys(t, keyspace, kaiso.Range{}, kaiso.ScanOptions{}, "a c")
	wantError(t, keyspace.DeleteAll(ctx), nil, notApplied)
	wantKeys(t, keyspace, kaiso.Range{}, kaiso.ScanOptions{}, "")
}

func TestBadRequestsNeverLeaveTheClient(t *testing.T) {
	server := startScripted(t, silence)
	keyspace, ctx, key := connect(t, server.endpoint), t.Context(), b("k")
	largest := make([]byte, limits.ValueBytes)
	for limit, err := range map[string]error{
		"key_bytes":   errorOf(keyspace.Get(ctx, make([]byte, limits.KeyBytes+1))),
		"value_bytes": errorOf(keyspace.Put(ctx, key, make([]byte, limits.ValueBytes+1))),
		"batch_keys":  errorOf(keyspace.MultiGet(ctx, slices.Repeat([][]byte{key}, limits.BatchKeys+1))),
		"batch_bytes": errorOf(keyspace.Batch(ctx, slices.Repeat([]kaiso.Write{kaiso.Put(key, largest)}, 4)...)),
		"page_bytes":  errorOf(keyspace.ScanPage(ctx, kaiso.Range{}, kaiso.ScanOptions{PageBytes: limits.PageBytes + 1})),
	} {
		wantError(t, err, kaiso.ErrLimitExceeded, notApplied)
		wantMessage(t, err, limit)
		if got := detailsOf(t, err).Limit; got != limit {
			t.Errorf("got limit %q, want %q", got, limit)
		}
	}
	for _, err := range []error{
		errorOf(keyspace.Put(ctx, nil, nil)),
		errorOf(keyspace.Put(ctx, key, nil, kaiso.IfAbsent(), kaiso.IfPresent())),
		errorOf(keyspace.Put(ctx, key, nil, kaiso.TTL(time.Hour), kaiso.KeepExpiry())),
		errorOf(keyspace.Batch(ctx, kaiso.Write{})),
		errorOf(keyspace.ScanPage(ctx, kaiso.Range{}, kaiso.ScanOptions{Cursor: b("junk")})),
		keyspace.Delete(ctx, key, kaiso.TTL(time.Hour)),
		keyspace.DeleteRange(ctx, kaiso.Range{}),
		errorOf(kaiso.New(kaiso.Config{})),
		errorOf(kaiso.New(kaiso.Config{Endpoints: []string{"no port"}})),
	} {
		wantError(t, err, kaiso.ErrInvalid, notApplied)
	}
	if calls := server.received(); len(calls) > 0 {
		t.Errorf("sent %d calls", len(calls))
	}
}

// BenchmarkReadMostly is YCSB B's mix, with client and agent in one process.
func BenchmarkReadMostly(bench *testing.B) {
	keyspace, ctx, value := newKeyspace(bench), bench.Context(), make([]byte, 1024)
	keys := make([][]byte, 1000)
	for i := range keys {
		keys[i] = fmt.Appendf(nil, "user%012d", i)
		must(keyspace.Put(ctx, keys[i], value))
	}
	bench.ReportAllocs()
	bench.SetParallelism(32)
	bench.ResetTimer()
	bench.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if key := keys[rand.IntN(len(keys))]; rand.IntN(20) == 0 {
				must(keyspace.Put(ctx, key, value))
			} else {
				must(keyspace.Get(ctx, key))
			}
		}
	})
}
