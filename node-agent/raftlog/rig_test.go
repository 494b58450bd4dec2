package raftlog_test

import (
	"io/fs"
	"log/slog"
	"math"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/raftlog"
	"kaiso.dev/kaiso/node-agent/store"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

// rig is a log on a real node of one device.
type rig struct {
	*raftlog.Log
	t        *testing.T
	folder   string
	maxBytes uint64
	node     *store.Node

	mu     sync.Mutex
	pinned map[uint64]uint64
}

func newRig(t *testing.T, driver string, capacityBytes, maxBytes uint64) *rig {
	r := &rig{t: t, folder: t.TempDir(), maxBytes: maxBytes, pinned: map[uint64]uint64{}}
	var err error
	r.node, err = store.Open(store.Config{SkipProfiling: true, Tiers: []store.Tier{{
		Name: "only", Driver: driver, AllowVolatile: true,
		Devices: []store.Device{{Path: r.folder, CapacityBytes: capacityBytes}},
	}}})
	must(t, err)
	t.Cleanup(r.node.Close)
	must(t, r.reopen())
	t.Cleanup(func() { r.Close() })
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// forbid sets one of the process's limits to 0, so its test must not be parallel.
func forbid(t *testing.T, resource int) (restore func()) {
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(resource, &usual))
	restore = func() { must(t, syscall.Setrlimit(resource, &usual)) }
	t.Cleanup(restore)
	must(t, syscall.Setrlimit(resource, &syscall.Rlimit{Max: usual.Max}))
	return restore
}

func (r *rig) reopen() error {
	if r.Log != nil {
		r.Close()
	}
	log, err := raftlog.Open(r.node, raftlog.Options{
		MaxBytes: r.maxBytes, Log: slog.New(slog.DiscardHandler),
		Pinned: func(shardID, index uint64) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.pinned[shardID] = index
		},
	})
	if err == nil {
		r.Log = log
	}
	return err
}

// takePinned returns what the group has been asked to release since the last call, or 0.
func (r *rig) takePinned(shardID uint64) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer delete(r.pinned, shardID)
	return r.pinned[shardID]
}

func (r *rig) create(shardID uint64) *raftlog.Group {
	g, err := r.Reset(shardID, raftlog.Position{}, nil)
	must(r.t, err)
	return g
}

// write appends one entry, and releases what has been asked for, as a healthy replica would.
func (r *rig) write(shardID uint64, size int) {
	r.t.Helper()
	g := r.Group(shardID)
	g.Release(r.takePinned(shardID))
	must(r.t, <-start(g, nil, entry(last(g)+1, 1, size)))
}

func (r *rig) segments() (paths []string, bytes int64) {
	_ = filepath.WalkDir(filepath.Join(r.folder, "log"), func(path string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			if info, gone := file.Info(); gone == nil {
				paths, bytes = append(paths, path), bytes+info.Size()
			}
		}
		return err
	})
	return paths, bytes
}

func start(g *raftlog.Group, hard *raftpb.HardState, entries ...*raftpb.Entry) <-chan error {
	result := make(chan error, 1)
	g.Append(hard, entries, func(err error) { result <- err })
	return result
}

func hardState(term, vote, commit uint64) *raftpb.HardState {
	return &raftpb.HardState{Term: &term, Vote: &vote, Commit: &commit}
}

// entry has data that depends on its index and term.
func entry(index, term uint64, size int) *raftpb.Entry {
	e := &raftpb.Entry{Index: &index, Term: &term}
	if index%3 != 0 {
		e.Type = raftpb.EntryType(index % 3).Enum()
	}
	if size > 0 {
		e.Data = make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{byte(index), byte(index >> 8), byte(term)}).Read(e.Data)
	}
	return e
}

func first(g *raftlog.Group) uint64 {
	index, _ := g.FirstIndex()
	return index
}

func last(g *raftlog.Group) uint64 {
	index, _ := g.LastIndex()
	return index
}

// wantEntries checks that the group holds entries from 1 to count, of term 1.
func wantEntries(t *testing.T, g *raftlog.Group, count uint64, size int) {
	t.Helper()
	entries, err := g.Entries(1, last(g)+1, math.MaxUint64)
	must(t, err)
	if uint64(len(entries)) != count {
		t.Fatalf("%d entries, want %d", len(entries), count)
	}
	for i, got := range entries {
		if !proto.Equal(got, entry(uint64(i)+1, 1, size)) {
			t.Fatalf("entry %d is not what was appended", i+1)
		}
	}
}
