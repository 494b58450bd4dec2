package archive

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"kaiso.dev/kaiso/cli/objects"
	"kaiso.dev/kaiso/internal/chunk"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func newArchive(t *testing.T) Archive {
	store, err := objects.Open(filepath.Join(t.TempDir(), "new", "backups"), time.Minute)
	must(t, err)
	return Archive{store, "orders"}
}

func record(key, value string) []byte {
	return chunk.Append(nil, chunk.Record{RoutingKey: []byte(key), Value: []byte(value), Version: 1, Expiry: chunk.Never})
}

// twoShards has one record on each side of "m".
func twoShards(first, second string) [][]byte {
	return [][]byte{record("a", first), record("z", second)}
}

func begin(ctx context.Context, a Archive) (*Writer, error) {
	return Begin(ctx, a.Store, &kaisov1.Keyspace{Name: a.Keyspace}, func(string) {})
}

// fill stores one shard, or two that meet at "m".
func fill(ctx context.Context, w *Writer, packed [][]byte) (shards []*kaisov1.BackupShard, _ error) {
	for i, records := range packed {
		shard, err := w.Shard(ctx, func(add func([]byte) error) error { return add(records) })
		if err != nil {
			return nil, err
		}
		if shard.LastVersion = 1; i < len(packed)-1 {
			shard.End = []byte("m")
		}
		shards = append(shards, shard)
	}
	return shards, nil
}

func backUp(ctx context.Context, a Archive, full bool, packed [][]byte) (Backup, error) {
	w, err := begin(ctx, a)
	if err != nil {
		return Backup{}, err
	}
	defer w.Close()
	w.Full = full
	shards, err := fill(ctx, w, packed)
	if err != nil {
		return Backup{}, err
	}
	manifest, err := w.Commit(ctx, shards)
	return Backup{a, manifest.GetId()}, err
}

func mustBackUp(t *testing.T, a Archive, packed [][]byte) Backup {
	t.Helper()
	backup, err := backUp(t.Context(), a, false, packed)
	must(t, err)
	return backup
}

func read(ctx context.Context, b Backup) (packed []byte, _ error) {
	manifest, err := b.Manifest(ctx)
	if err == nil {
		err = b.Read(ctx, manifest, func(_ []byte, r chunk.Record) error {
			packed = chunk.Append(packed, r)
			return nil
		})
	}
	return packed, err
}

func wantContents(t *testing.T, b Backup, packed [][]byte) {
	t.Helper()
	got, err := read(t.Context(), b)
	if must(t, err); !bytes.Equal(got, slices.Concat(packed...)) {
		t.Fatalf("backup %s holds %.200q", b.ID, got)
	}
}

func files(t *testing.T, a Archive) (paths []string) {
	must(t, filepath.WalkDir(a.Store.Locate(""), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestAChangeStoresOnlyTheChunksAroundIt(t *testing.T) {
	t.Parallel()
	a, value := newArchive(t), strings.Repeat("v", 16<<10)
	var records [][]byte
	for i := range 500 {
		records = append(records, record(fmt.Sprintf("key-%03d", i), value))
	}
	before := [][]byte{slices.Concat(records...)}
	first := mustBackUp(t, a, before)
	had := len(files(t, a))
	after := [][]byte{slices.Concat(slices.Insert(records, 1, record("key-000+", value))...)}
	second := mustBackUp(t, a, after)
	// One chunk or its two halves, an index and a manifest.
	if added := len(files(t, a)) - had; had < 10 || added > 4 {
		t.Errorf("the first backup has %d files, and the second %d more", had, added)
	}
	wantContents(t, first, before)
	wantContents(t, second, after)
}

func TestDamageToAnyFileIsRefusedByName(t *testing.T) {
	t.Parallel()
	a, contents := newArchive(t), twoShards("one", "two")
	backup := mustBackUp(t, a, contents)
	for _, path := range files(t, a) {
		whole, err := os.ReadFile(path)
		must(t, err)
		damaged := [][]byte{append(slices.Clone(whole), '\n')}
		for i := range whole {
			flipped := slices.Clone(whole)
			flipped[i] ^= 1 << (i % 8)
			damaged = append(damaged, flipped, whole[:i])
		}
		for _, content := range damaged {
			must(t, os.Remove(path))
			must(t, os.WriteFile(path, content, 0o600))
			_, err := read(t.Context(), backup)
			wantError(t, err, path)
		}
		must(t, os.Remove(path))
		if _, err := read(t.Context(), backup); !errors.Is(err, ErrPruned) || filepath.Base(path) != backup.ID {
			wantError(t, err, path+" is missing")
		}
		must(t, os.WriteFile(path, whole, 0o600))
	}
	wantContents(t, backup, contents)
}

// trusting takes any file for sound, as a bucket does one of the right size.
type trusting struct{ objects.Store }

func (trusting) Holds(context.Context, string, []byte) (bool, error) { return true, nil }

func TestALaterBackupMendsChunks(t *testing.T) {
	t.Parallel()
	a, contents := newArchive(t), twoShards("one", "two")
	first := mustBackUp(t, a, contents)
	path := files(t, a)[0]
	whole, err := os.ReadFile(path)
	must(t, err)
	for _, damaged := range [][]byte{whole[1:], append([]byte{^whole[0]}, whole[1:]...)} {
		for full, store := range map[bool]objects.Store{false: a.Store, true: trusting{a.Store}} {
			must(t, os.WriteFile(path, damaged, 0o600))
			_, err = backUp(t.Context(), Archive{store, a.Keyspace}, full, contents)
			must(t, err)
			wantContents(t, first, contents)
		}
	}
}

func TestAChunkMayNotUnpackPastTheLimit(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	// A frame of no stated size, whose blocks each repeat one byte 128 Ki times.
	file := slices.Concat([]byte("\x28\xb5\x2f\xfd\x00\x50"), bytes.Repeat([]byte("\x02\x00\x10x"), mostFileBytes>>17), []byte("\x03\x00\x10x"))
	name := chunkName(sha256.Sum256(file))
	must(t, a.Store.Put(t.Context(), a.chunkPath(name), file))
	if _, err := a.readChunk(t.Context(), name); !errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestRecordsOutOfPlaceAreRefused(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	for _, contents := range [][][]byte{
		{slices.Concat(record("b", ""), record("a", ""))},
		{slices.Concat(record("a", ""), record("a", ""))},
		{record("m", ""), nil},
		{nil, record("l", "")},
		{chunk.Append(nil, chunk.Record{RoutingKey: []byte("a"), Version: 2, Expiry: chunk.Never})},
	} {
		_, err := read(t.Context(), mustBackUp(t, a, contents))
		wantError(t, err, "out of place")
	}
}

func TestANewIDIsTheNewestWhateverTheClock(t *testing.T) {
	now := time.Date(2027, 1, 3, 2, 0, 0, 5e8, time.UTC)
	for last, want := range map[string]string{"20270103-015959": "20270103-020000", "20270103-020000": "20270103-020001", "20301231-235959": "20310101-000000"} {
		if id := newID(now, []Backup{{ID: last + "-zzzzzz"}}); !idPattern.MatchString(id) || !strings.HasPrefix(id, want) {
			t.Errorf("after %s comes %s", last, id)
		}
	}
}
