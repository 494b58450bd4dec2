package raftlog_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/store"
)

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %v about %q", err, kind, text)
	}
}

// damage changes one byte of an entry's data on the device, and returns the file.
func (r *rig) damage(e *raftpb.Entry) string {
	paths, _ := r.segments()
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(r.t, err)
		if at := bytes.Index(content, e.Data); at >= 0 {
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			must(r.t, err)
			_, err = file.WriteAt([]byte{^content[at]}, int64(at))
			must(r.t, errors.Join(err, file.Close()))
			return path
		}
	}
	r.t.Fatal("no segment holds the entry")
	return ""
}

func TestDoneRunsInOrderOnceEntriesAreReadable(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 0)
	g := r.create(1)
	const count = 2000
	finished := make(chan uint64, 2*count)
	for i := uint64(1); i <= count; i++ {
		done := func(err error) {
			if err != nil || last(g) < i {
				t.Errorf("Append %d finished with %v when the log ended at %d", i, err, last(g))
			}
			finished <- i
		}
		g.Append(nil, []*raftpb.Entry{entry(i, 1, 100)}, done)
		g.Append(hardState(0, 0, i), nil, done)
	}
	for i := range uint64(2 * count) {
		if got := <-finished; got != i/2+1 {
			t.Fatalf("Append %d finished in the place of %d", got, i/2+1)
		}
	}
}

func TestCommitIndexAloneWritesNothing(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 0)
	must(t, <-start(r.create(1), hardState(1, 1, 0), entry(1, 1, 10)))
	must(t, <-start(r.Group(1), hardState(1, 1, 1)))
	must(t, r.reopen())
	if got := r.Group(1).HardState().GetCommit(); got != 0 {
		t.Fatalf("commit index %d was written", got)
	}
	must(t, <-start(r.Group(1), hardState(1, 1, 1)))
	r.write(1, 10)
	must(t, r.reopen())
	if got := r.Group(1).HardState().GetCommit(); got != 1 {
		t.Fatalf("commit index %d went with the next record", got)
	}
}

func TestAppendsThatDoNotFitAreRefused(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 0)
	g := r.create(1)
	r.write(1, 10)
	g.Release(1)
	wantError(t, <-start(g, nil, entry(3, 1, 10)), store.ErrInvalid, "entry 3")
	wantError(t, <-start(g, nil, entry(1, 2, 10)), store.ErrInvalid, "released through 1")
	wantError(t, <-start(g, nil, entry(2, 1, 10), entry(4, 1, 10)), store.ErrInvalid, "entry 4")
	wantError(t, <-start(g, nil, &raftpb.Entry{Index: new(uint64(2)), Data: make([]byte, 65*mib)}), store.ErrInvalid, "limit")
	r.write(1, 10)
	wantEntries(t, g, 2, 10)

	r.create(1)
	wantError(t, <-start(g, nil, entry(3, 1, 10)), raftlog.ErrClosed, "")
	must(t, r.reopen())
	wantEntries(t, r.Group(1), 0, 10)
}

func TestOldEntriesLeaveTheCacheAndAreCheckedWhenRead(t *testing.T) {
	r := newRig(t, "posix", 1024*mib, 0)
	g := r.create(1)
	r.create(2)
	r.write(1, kib)
	r.write(1, kib)
	r.damage(entry(1, 1, kib))
	wantEntries(t, g, 2, kib)
	for range 5 {
		r.write(2, 8*mib)
	}
	_, err := g.Entries(1, 3, math.MaxUint64)
	wantError(t, err, store.ErrCorrupt, "entry 1 of shard 1")
	_, err = g.Entries(2, 3, math.MaxUint64)
	must(t, err)
	wantEntries(t, r.Group(2), 5, 8*mib)
}

func TestDamagedLogIsNamedAndCanBeDiscarded(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 0)
	r.create(1)
	r.write(1, kib)
	wantError(t, raftlog.Discard(r.node), store.ErrBusy, "open")
	r.Close()
	path := r.damage(entry(1, 1, kib))
	wantError(t, r.reopen(), store.ErrCorrupt, path)
	must(t, raftlog.Discard(r.node))
	must(t, r.reopen())
	if groups := r.Groups(); len(groups) > 0 {
		t.Fatalf("groups %v are left", groups)
	}
	r.create(1)
}

func TestUnreadableRecordsAreRefused(t *testing.T) {
	for _, c := range []struct {
		record []byte
		kind   error
		text   string
	}{
		{[]byte{2, 0xff}, store.ErrInvalid, "run a newer one"},
		{[]byte{1, 1, 7}, store.ErrCorrupt, "malformed"},
		{[]byte{1, 1, 7, 1, 0, 0, 0, 0, 3, 1, 1, 0, 0}, store.ErrCorrupt, "lacks entry 1 of shard 7"},
	} {
		r := newRig(t, "posix", 64*mib, 0)
		r.Close()
		file, err := r.node.OpenCommitLog(0, nil)
		must(t, err)
		_, err = file.Append(c.record, false)
		file.Close()
		must(t, err)
		wantError(t, r.reopen(), c.kind, c.text)
	}
}

func TestSizeHasLimits(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 0)
	for _, r.maxBytes = range []uint64{raftlog.LeastBytes - 1, raftlog.MostBytes + 1} {
		wantError(t, r.reopen(), store.ErrInvalid, "1MiB to 4GiB")
	}
}

func TestFailureIsForGood(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 0)
	g := r.create(1)
	r.write(1, 10)
	signal.Ignore(syscall.SIGXFSZ)
	restore := forbid(t, syscall.RLIMIT_FSIZE)
	err := <-start(g, nil, entry(2, 1, 10))
	restore()
	wantError(t, err, store.ErrIO, "cannot write")

	for _, err := range []error{r.Failure(), g.Room(), <-start(g, hardState(2, 0, 0)), r.Remove(1)} {
		wantError(t, err, store.ErrIO, "cannot write")
	}
	must(t, r.reopen())
	wantEntries(t, r.Group(1), 1, 10)
}
