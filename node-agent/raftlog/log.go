// Package raftlog keeps the logs of all of a node's Raft groups in its one commit log.
package raftlog

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/store"
)

// The limits of Options.MaxBytes, and of one entry's data.
const (
	LeastBytes    = 1 << 20
	MostBytes     = 4 << 30
	maxEntryBytes = 64 << 20
)

// ErrClosed fails a write to a log that is closed, or to a group that has been removed or replaced.
var ErrClosed = errors.New("the Raft log is closed")

// Position names an entry.
type Position struct{ Index, Term uint64 }

// Options configures a Log.
type Options struct {
	// MaxBytes bounds the log, and is lowered to half of its device. 0 means a quarter, and at most 256 MiB.
	MaxBytes uint64
	// Pinned asks a group to flush and Release at least this index. It runs on the log's writer, must not
	// block, and is repeated while the need lasts.
	Pinned func(shardID, index uint64)
	Log    *slog.Logger
}

// Log is safe for concurrent use.
type Log struct {
	file       *store.CommitLog
	boundBytes uint64
	batchBytes uint64 // The most in one record, unless one entry is larger.
	logger     *slog.Logger

	heldBytes  atomic.Uint64 // The sum of the groups' shares.
	outOfSpace atomic.Bool
	failure    atomic.Pointer[error]

	// reading is shared by reads from the device, which dropping a segment and closing wait for.
	reading    sync.RWMutex
	fileClosed bool

	mu      sync.Mutex // Taken after a group's.
	groups  map[uint64]*Group
	queue   []request
	closing bool

	wake      chan struct{}
	stopped   chan struct{}
	closeOnce sync.Once
}

// Open replays the node's log, which the node must outlive. A torn tail is dropped; other damage, or a
// missing segment, is store.ErrCorrupt. Every entry counts as unreleased until its group's first Release.
func Open(node *store.Node, o Options) (*Log, error) {
	if o.MaxBytes != 0 && (o.MaxBytes < LeastBytes || o.MaxBytes > MostBytes) {
		return nil, fmt.Errorf("%w: the log's size is %d bytes; make it 1MiB to 4GiB", store.ErrInvalid, o.MaxBytes)
	}
	l := &Log{
		logger: cmp.Or(o.Log, slog.Default()), groups: map[uint64]*Group{},
		wake: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	w := &writer{log: l, pinned: o.Pinned}
	file, err := node.OpenCommitLog(o.MaxBytes, w.replay)
	if err != nil {
		return nil, err
	}
	l.file, l.boundBytes = file, file.BoundBytes()
	l.batchBytes = min(l.boundBytes/64, maxBatchBytes)
	for _, shardID := range l.Groups() {
		if err := l.groups[shardID].finishReplay(); err != nil {
			file.Close()
			return nil, err
		}
	}
	go w.run()
	return l, nil
}

// Discard makes a damaged log an empty one. The log must not be open.
func Discard(node *store.Node) error { return node.DiscardCommitLog() }

// Groups returns the groups' shard IDs, in order.
func (l *Log) Groups() []uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.groups))
}

// Group returns nil if there is none.
func (l *Log) Group(shardID uint64) *Group {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.groups[shardID]
}

func (l *Log) allGroups() []*Group {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.groups))
}

// Reset creates or replaces a group, with no entry after base. A replaced Group has no entries, and fails
// its Appends. Reset is durable on return, and fails rather than waits when it cannot be written now.
func (l *Log) Reset(shardID uint64, base Position, hard *raftpb.HardState) (*Group, error) {
	g := &Group{log: l, shardID: shardID, queuedHard: hardStateOf(hard), queuedLast: base.Index}
	if err := l.await(request{change: change{kind: kindReset, shardID: shardID, hard: g.queuedHard, base: base}, group: g}); err != nil {
		return nil, err
	}
	return g, nil
}

// Remove forgets a group, if there is one. It is durable on return.
func (l *Log) Remove(shardID uint64) error {
	if l.Group(shardID) == nil {
		return nil
	}
	return l.await(request{change: change{kind: kindRemove, shardID: shardID}})
}

func (l *Log) await(r request) error {
	result := make(chan error, 1)
	r.done = func(err error) { result <- err }
	if !l.enqueue(r) {
		return ErrClosed
	}
	return <-result
}

// enqueue reports false once the writer has taken its last requests.
func (l *Log) enqueue(requests ...request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closing {
		return false
	}
	l.queue = append(l.queue, requests...)
	l.wakeWriter()
	return true
}

func (l *Log) wakeWriter() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// install puts a group, or nil, in the place of another.
func (l *Log) install(shardID uint64, g *Group) {
	if old := l.Group(shardID); old != nil {
		old.retire()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if g == nil {
		delete(l.groups, shardID)
	} else {
		l.groups[shardID] = g
	}
}

// Failure is set for good after a write or sync of a record has failed other than for lack of space.
func (l *Log) Failure() error {
	if failure := l.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (l *Log) fail(err error) {
	if l.failure.CompareAndSwap(nil, &err) {
		l.logger.Error("the commit log takes no more writes", "error", err)
	}
}

// Close writes what is queued, fails what must wait, and returns once every done has run.
func (l *Log) Close() {
	l.closeOnce.Do(func() {
		l.mu.Lock()
		l.closing = true
		l.mu.Unlock()
		l.wakeWriter()
		<-l.stopped
		l.reading.Lock()
		defer l.reading.Unlock()
		l.fileClosed = true
		l.file.Close()
	})
}
