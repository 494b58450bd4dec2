package archive

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kaiso.dev/kaiso/cli/objects"
	"kaiso.dev/kaiso/internal/chunk"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var errCrashed = errors.New("the process has crashed")

// crashing makes so many changes, tears the next, and makes none after that. It also
// requires that no change could outlive a power cut without those on which it relies.
type crashing struct {
	objects.Store
	t *testing.T

	mu       sync.Mutex
	left     int
	unsynced map[string]bool // By the archive's folder.
}

func (c *crashing) change(name, reliesOn string, whole, torn func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left--; c.left < -1 {
		return errCrashed
	} else if c.left == -1 {
		return errors.Join(errCrashed, torn())
	}
	folder := strings.Split(name, "/")[1]
	if folder != "locks" && folder != reliesOn && c.unsynced[reliesOn] {
		c.t.Errorf("%s changes before %s is durable", name, reliesOn)
	}
	c.unsynced[folder] = true
	return whole()
}

func (c *crashing) Put(ctx context.Context, name string, content []byte) error {
	return c.change(name, "chunks", func() error { return c.Store.Put(ctx, name, content) },
		func() error { return c.Store.Put(ctx, name+objects.PartialMark+"1", content[:len(content)/2]) })
}

func (c *crashing) Remove(ctx context.Context, name string) error {
	return c.change(name, "manifests", func() error { return c.Store.Remove(ctx, name) }, func() error { return nil })
}

func (c *crashing) Sync(folder string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.unsynced, strings.Split(folder, "/")[1])
	return nil
}

func ageLocks(t *testing.T, a Archive) {
	locks, err := filepath.Glob(a.Store.Locate(a.locks() + "/*"))
	must(t, err)
	for _, path := range locks {
		must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*lockLife)))
	}
}

func mustPrune(t *testing.T, a Archive, keep int) Pruned {
	t.Helper()
	pruned, err := a.Prune(t.Context(), keep)
	must(t, err)
	return pruned
}

func TestACrashAtAnyStepLeavesOnlyWholeBackups(t *testing.T) {
	t.Parallel()
	before, after := twoShards("old", "same"), twoShards("new", "same")
	for steps, crashed := 0, true; crashed; steps++ {
		a := newArchive(t)
		first := mustBackUp(t, a, before)
		store := &crashing{Store: a.Store, t: t, left: steps, unsynced: map[string]bool{}}
		made, err := backUp(t.Context(), Archive{store, a.Keyspace}, false, after)
		if err == nil {
			if store.unsynced["manifests"] {
				t.Fatal("the backup is not durable")
			}
			_, err = made.Prune(t.Context(), 1)
			wantContents(t, Backup{a, made.ID}, after)
		}
		if crashed = store.left < 0; !errors.Is(err, errCrashed) {
			must(t, err)
		}
		backups, err := a.Backups(t.Context())
		if must(t, err); len(backups) == 0 || !crashed && len(backups) > 1 {
			t.Fatalf("after %d steps there are %d backups", steps, len(backups))
		}
		for _, backup := range backups {
			wantContents(t, backup, map[bool][][]byte{true: before, false: after}[backup.ID == first.ID])
		}

		ageLocks(t, a)
		last := mustBackUp(t, a, twoShards("last", "same"))
		mustPrune(t, a, 1)
		wantContents(t, last, twoShards("last", "same"))
		if left := files(t, a); len(left) != 5 {
			t.Fatalf("after %d steps, more is left than two chunks, their indexes and a manifest: %q", steps, left)
		}
	}
}

func TestAPruneSparesTheChunksOfBackupsUnderWay(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	mustBackUp(t, a, twoShards("old", "reused"))
	slow, err := begin(t.Context(), a)
	must(t, err)
	shards, err := fill(t.Context(), slow, twoShards("slow", "reused"))
	must(t, err)
	quick := mustBackUp(t, a, twoShards("quick", "other"))
	if pruned := mustPrune(t, a, 1); pruned.Removed != 1 || pruned.Rival == "" || pruned.FreedBytes != 0 {
		t.Errorf("beside a backup: %+v", pruned)
	}
	manifest, err := slow.Commit(t.Context(), shards)
	must(t, err)
	slow.Close()
	notes := a.Store.Locate(a.chunks() + "/00/notes.txt")
	must(t, a.Store.Put(t.Context(), a.chunks()+"/00/notes.txt", nil))
	if pruned := mustPrune(t, a, 2); pruned.Removed != 0 || pruned.FreedBytes == 0 || !slices.Contains(files(t, a), notes) {
		t.Errorf("afterwards: %+v, and the files are %q", pruned, files(t, a))
	}
	wantContents(t, Backup{a, manifest.Id}, twoShards("slow", "reused"))
	wantContents(t, quick, twoShards("quick", "other"))
}

func TestABackupWaitsForAPrune(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	prune, err := a.lock(t.Context(), pruneLock)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*lookForPrunes)
	defer cancel()
	document := &kaisov1.Keyspace{Name: a.Keyspace}
	if _, err := Begin(ctx, a.Store, document, func(string) {}); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("beside a prune: %v", err)
	}
	w, err := Begin(t.Context(), a.Store, document, func(string) { prune.release() })
	must(t, err)
	w.Close()
	if left := files(t, a); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func TestABackupThatStoodStillDoesNotCommit(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	w, err := begin(t.Context(), a)
	must(t, err)
	defer w.Close()
	shards, err := fill(t.Context(), w, twoShards("one", "two"))
	must(t, err)
	w.lock.mu.Lock()
	w.lock.heldUntil = time.Time{}
	w.lock.mu.Unlock()
	must(t, w.lock.renew(t.Context()))
	_, err = w.Commit(t.Context(), shards)
	wantError(t, err, "was not renewed")
	if backups, _ := a.Backups(t.Context()); len(backups) > 0 {
		t.Errorf("%v is listed", backups)
	}
}

func TestABackupThatWasTakenForDeadDoesNotCommit(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	w, err := begin(t.Context(), a)
	must(t, err)
	defer w.Close()
	// Its machine sleeps, clock and all.
	w.lock.stop()
	w.lock.renewing.Wait()
	shards, err := fill(t.Context(), w, twoShards("one", "two"))
	must(t, err)
	ageLocks(t, a)
	if pruned := mustPrune(t, a, 1); pruned.FreedBytes == 0 {
		t.Fatalf("the prune took no chunk: %+v", pruned)
	}
	_, err = w.Commit(t.Context(), shards)
	wantError(t, err, "was removed")
	if left := files(t, a); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func TestAReadBesideAPruneSaysSo(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	old := mustBackUp(t, a, twoShards("old", "older"))
	mustBackUp(t, a, twoShards("new", "newer"))
	manifest, err := old.Manifest(t.Context())
	must(t, err)
	err = old.Read(t.Context(), manifest, func([]byte, chunk.Record) error {
		mustPrune(t, a, 1)
		return nil
	})
	wantError(t, err, ErrPruned.Error())
}

func TestAWholeBackupIsNotPrunedForABrokenOne(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	old := mustBackUp(t, a, twoShards("old", "same"))
	had := files(t, a)
	mustBackUp(t, a, twoShards("new", "same"))
	for _, path := range slices.DeleteFunc(files(t, a), func(path string) bool { return slices.Contains(had, path) }) {
		whole, err := os.ReadFile(path)
		must(t, err)
		if strings.Contains(path, a.manifests()) {
			must(t, os.Truncate(path, 100))
		} else {
			must(t, os.Remove(path))
		}
		_, err = a.Prune(t.Context(), 1)
		wantError(t, err, filepath.Base(path)[:16])
		must(t, os.WriteFile(path, whole, 0o600))
	}
	wantContents(t, old, twoShards("old", "same"))
}
