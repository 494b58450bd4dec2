package raftlog_test

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/store"
)

func (r *rig) wantWithinBound() {
	r.t.Helper()
	eventually(r.t, "the log is within its bound", func() bool {
		_, bytes := r.segments()
		return bytes <= int64(r.maxBytes)
	})
}

// churn writes several times the log's bound to a healthy group, which must never be refused.
func (r *rig) churn(shardID uint64) {
	r.t.Helper()
	for i := range 4 * r.maxBytes / (8 * kib) {
		r.write(shardID, 8*kib)
		must(r.t, r.Group(shardID).Room())
		if i%16 == 0 {
			r.wantWithinBound()
		}
	}
}

func TestNearlyEmptyLogIsOneSmallFile(t *testing.T) {
	r := newRig(t, "posix", 4096*mib, 0)
	r.create(1)
	r.write(1, 100)
	must(t, r.reopen())
	if paths, bytes := r.segments(); len(paths) != 1 || bytes > 64*kib {
		t.Fatalf("%d bytes in %v", bytes, paths)
	}
}

func TestReleasedEntriesStayUntilTheBoundNears(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 2*mib)
	g := r.create(1)
	for range 128 {
		r.write(1, 8*kib)
		g.Release(last(g))
	}
	wantEntries(t, g, 128, 8*kib)
	r.churn(1)
	if kept := last(g) + 1 - first(g); kept < 128 || kept > 256 {
		t.Fatalf("%d entries of 8 KiB are kept", kept)
	}
}

func TestALogWithoutFollowersKeepsLess(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 2*mib)
	g, idle := r.create(1), r.create(2)
	kept := func() uint64 {
		r.churn(1)
		return last(g) + 1 - first(g)
	}
	g.SetAlone(true)
	shared := kept()
	idle.SetAlone(true)
	if alone := kept(); shared < 180 || alone > 150 || alone < 110 {
		t.Errorf("of 2 MiB, %d entries of 8 KiB are kept while one group has followers, and %d when none has", shared, alone)
	}
}

func TestIdleGroupsPinNothing(t *testing.T) {
	r := newRig(t, "posix", 64*mib, mib)
	hard, base := hardState(7, 2, 40), raftlog.Position{Index: 40, Term: 6}
	_, err := r.Reset(1, base, hard)
	must(t, err)
	r.create(2)
	r.write(2, 100) // It is never released.
	r.create(3)
	must(t, r.Remove(3))
	r.create(4)
	r.churn(4)
	if got := r.takePinned(2); got != 1 {
		t.Errorf("the group with an old entry was asked to release %d", got)
	}
	if got := r.takePinned(1); got != 0 {
		t.Errorf("the group with no entry was asked to release %d", got)
	}

	must(t, r.reopen())
	g := r.Group(1)
	if term, _ := g.Term(base.Index); term != base.Term || last(g) != base.Index || !proto.Equal(g.HardState(), hard) {
		t.Errorf("the idle group ends at %d of term %d, with %v", last(g), term, g.HardState())
	}
	wantEntries(t, r.Group(2), 1, 100)
	if r.Group(3) != nil {
		t.Error("the removed group is back")
	}
}

func TestOnlyStuckGroupsAreRefused(t *testing.T) {
	r := newRig(t, "posix", 64*mib, 2*mib)
	counts := map[uint64]uint64{}
	for shardID := uint64(1); shardID <= 2; shardID++ {
		for g := r.create(shardID); g.Room() == nil; {
			counts[shardID]++
			must(t, <-start(g, nil, entry(counts[shardID], 1, 8*kib)))
		}
	}
	r.create(3)
	r.churn(3)
	if err := r.Group(1).Room(); !errors.Is(err, store.ErrBusy) {
		t.Errorf("a stuck group's Room is %v", err)
	}
	r.takePinned(1)
	eventually(t, "the stuck group is asked again", func() bool { return r.takePinned(1) != 0 })

	must(t, r.reopen())
	for shardID, count := range counts {
		wantEntries(t, r.Group(shardID), count, 8*kib)
	}
	r.Group(1).Release(counts[1])
	must(t, r.Group(1).Room())
}

func TestEntryLargerThanTheBoundPassesThrough(t *testing.T) {
	r := newRig(t, "pmem", 256*mib, 4*mib)
	r.create(1)
	other := r.create(2)
	r.write(1, 40*mib)
	r.write(2, 8*kib)
	must(t, other.Room())
	must(t, r.reopen())
	wantEntries(t, r.Group(1), 1, 40*mib)
	r.Group(1).Release(1)
	r.wantWithinBound()
	wantEntries(t, r.Group(2), 1, 8*kib)
}

// fill has an instance take the room that the log does not have yet.
func (r *rig) fill() {
	r.Close()
	instance, err := r.node.OpenOrCreateInstance("ballast", store.LSM)
	must(r.t, err)
	defer instance.Close()
	for i := uint64(0); !errors.Is(err, store.ErrNoSpace); i++ {
		must(r.t, err)
		var writes store.Writes
		writes.Put(store.Data, fmt.Append(nil, i), entry(i, 1, 16*kib).Data, store.Header{})
		err = instance.Apply(&writes, 0)
	}
}

func TestFullNodeTakesVotesWhileEntriesWait(t *testing.T) {
	r := newRig(t, "posix", 4*mib, mib)
	r.create(1)
	r.create(2)
	r.fill()
	must(t, r.reopen())

	waiting := start(r.Group(1), nil, entry(1, 1, 200*kib))
	behind := start(r.Group(1), nil, entry(2, 1, 200*kib))
	eventually(t, "Room says so", func() bool { return errors.Is(r.Group(1).Room(), store.ErrNoSpace) })
	// Far more than there is room for, unless the log goes on dropping segments.
	for term := range uint64(200) {
		must(t, <-start(r.Group(2), hardState(term+1, 1, term), entry(term+1, term+1, 2*kib)))
		r.Group(2).Release(term + 1)
	}
	if len(waiting)+len(behind) > 0 {
		t.Fatal("an Append finished with no room for it")
	}

	must(t, r.node.DropInstance("ballast"))
	must(t, <-waiting)
	must(t, <-behind)
	r.Group(1).Release(1) // Both together are past its allowance.
	eventually(t, "Room clears", func() bool { return r.Group(1).Room() == nil && r.Group(2).Room() == nil })
	must(t, r.reopen())
	wantEntries(t, r.Group(1), 2, 200*kib)
}

func TestEntryThatDoesNotFitRefusesOnlyItsGroup(t *testing.T) {
	r := newRig(t, "posix", 16*mib, 0)
	g, other := r.create(1), r.create(2)
	start(g, nil, entry(1, 1, 20*mib))
	eventually(t, "its group is refused", func() bool { return errors.Is(g.Room(), store.ErrNoSpace) })
	for range 200 {
		must(t, other.Room())
		r.write(2, 8*kib)
	}
}

func TestAppendsWaitOutALackOfDescriptors(t *testing.T) {
	r := newRig(t, "posix", 64*mib, mib)
	g := r.create(1)
	restore := forbid(t, syscall.RLIMIT_NOFILE)
	waiting := start(g, nil, entry(1, 1, 100*kib)) // It needs a new segment.
	eventually(t, "the group is refused", func() bool { return g.Room() != nil })
	if err := g.Room(); !errors.Is(err, store.ErrBusy) || len(waiting) > 0 {
		t.Fatalf("the Append does not wait, and Room is %v", err)
	}
	restore()
	must(t, <-waiting)
	must(t, g.Room())
	must(t, r.reopen())
	wantEntries(t, r.Group(1), 1, 100*kib)
}

func TestCloseFailsWhatWaitsForSpace(t *testing.T) {
	r := newRig(t, "posix", 4*mib, mib)
	g := r.create(1)
	waiting := start(g, nil, entry(1, 1, 8*mib))
	r.Close()
	for _, result := range []<-chan error{waiting, start(g, hardState(1, 1, 0))} {
		if err := <-result; !errors.Is(err, raftlog.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestEntriesStayReadableWhileTheyAreCarriedForward(t *testing.T) {
	r := newRig(t, "posix", 64*mib, mib)
	r.create(1)
	r.create(2)
	for range 20 {
		r.write(1, 8*kib)
	}
	must(t, r.reopen()) // Which empties the cache.
	var reader sync.WaitGroup
	defer reader.Wait()
	var stop atomic.Bool
	defer stop.Store(true)
	reader.Go(func() {
		for !stop.Load() {
			if entries, err := r.Group(1).Entries(1, 21, math.MaxUint64); len(entries) != 20 {
				t.Errorf("read %d entries: %v", len(entries), err)
				return
			}
		}
	})
	r.churn(2)
	wantEntries(t, r.Group(1), 20, 8*kib)
}
