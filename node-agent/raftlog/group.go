package raftlog

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/store"
)

// Group is one shard's log. Its reads show what is durable. It is safe for concurrent use.
// Entries that it is given, or returns, must never be changed.
type Group struct {
	log       *Log
	shardID   uint64
	heldBytes atomic.Uint64         // Unreleased, whether durable or queued.
	obstacle  atomic.Pointer[error] // Why its Appends wait, or nil.
	alone     atomic.Bool

	mu      sync.Mutex
	index   index
	cached  []*raftpb.Entry // The last entries of the index.
	retired bool

	// As they will be once the writer has finished the group's requests.
	queuedHard  hardState
	queuedLast  uint64
	queuedBytes uint64
	inFlight    int
	replacing   int // Those in flight that overwrite entries.
}

// HardState returns that of the last finished Append.
func (g *Group) HardState() *raftpb.HardState {
	g.mu.Lock()
	hard := g.index.hard
	g.mu.Unlock()
	return &raftpb.HardState{Term: &hard.term, Vote: &hard.vote, Commit: &hard.commit}
}

// Append replaces the entries from entries[0].Index on, and never blocks. hard may be nil.
//
// done runs on the log's writer, in the order of the calls, once this and all earlier Appends of the group
// are durable and readable, and must not block. With no entries and no new term or vote, nothing is written:
// the commit index goes with the group's next record, and done may run at once, on the caller. So it does
// once the log is closed. An Append waits while it does not fit, or while the log cannot ready a file.
func (g *Group) Append(hard *raftpb.HardState, entries []*raftpb.Entry, done func(error)) {
	g.mu.Lock()
	queued, err := g.queue(hard, entries, done)
	g.mu.Unlock()
	if !queued {
		done(err)
	}
}

func (g *Group) queue(hard *raftpb.HardState, entries []*raftpb.Entry, done func(error)) (queued bool, err error) {
	r := request{change: change{kind: kindAppend, shardID: g.shardID, hard: g.queuedHard}, group: g, done: done}
	if r.err = g.check(entries); r.err == nil {
		if next := hardStateOf(hard); next != (hardState{}) {
			r.hard = next
		}
		r.entries = entries
		r.replaces = len(entries) > 0 && entries[0].GetIndex() <= g.queuedLast
		r.unwritten = len(entries) == 0 && r.hard.term == g.queuedHard.term && r.hard.vote == g.queuedHard.vote
		g.queuedHard = r.hard
	}
	if r.unwritten && g.inFlight == 0 {
		g.index.hard = r.hard
		return false, g.log.Failure()
	}
	var one [1]request
	pieces := r.split(one[:0], g.log.batchBytes)
	if !g.log.enqueue(pieces...) {
		return false, ErrClosed
	}
	g.inFlight += len(pieces)
	if r.replaces {
		g.replacing += len(pieces)
	}
	for i := range pieces {
		g.queuedBytes += pieces[i].entryBytes
	}
	if len(r.entries) > 0 {
		g.queuedLast = entries[len(entries)-1].GetIndex()
	}
	g.account()
	return true, nil
}

func (g *Group) check(entries []*raftpb.Entry) error {
	if g.retired {
		return ErrClosed
	}
	for i, entry := range entries {
		first := entries[0].GetIndex()
		if first <= g.index.released || first > g.queuedLast+1 || entry.GetIndex() != first+uint64(i) {
			return fmt.Errorf("%w: entry %d does not fit the log of shard %d, which is released through %d and ends at %d",
				store.ErrInvalid, entry.GetIndex(), g.shardID, g.index.released, g.queuedLast)
		}
		if len(entry.Data) > maxEntryBytes {
			return fmt.Errorf("%w: an entry of %d bytes is past the limit of %d", store.ErrInvalid, len(entry.Data), maxEntryBytes)
		}
	}
	return nil
}

// Release says that the entries up to here are flushed in the engine. They stay readable for followers
// until the log needs the room.
func (g *Group) Release(index uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.replacing > 0 {
		return // The durable entries may not be those that are meant. Pinned asks again if it matters.
	}
	g.index.release(min(index, g.queuedLast))
	g.account()
}

// SetAlone says whether the group has no other member, which could ask for released entries.
func (g *Group) SetAlone(alone bool) { g.alone.Store(alone) }

// Room is not nil while the group should take no more writes: it holds too much that is unreleased or
// waits for a file (store.ErrBusy), it or the whole log is out of space (store.ErrNoSpace), or the log has failed.
func (g *Group) Room() error {
	if err := g.log.Failure(); err != nil {
		return err
	}
	if g.log.outOfSpace.Load() {
		return errOutOfSpace
	}
	if obstacle := g.obstacle.Load(); obstacle != nil {
		return *obstacle
	}
	if g.heldBytes.Load() > g.log.allowanceBytes() {
		return errHoldsTooMuch
	}
	return nil
}

// account must follow each change in what the group holds.
func (g *Group) account() {
	held := g.index.liveBytes + g.queuedBytes
	g.log.heldBytes.Add(g.log.share(held) - g.log.share(g.heldBytes.Swap(held)))
}

// apply makes a durable change readable.
func (g *Group) apply(r *request, slots []slot, record address) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.unwritten {
		g.index.hard = r.hard
		return
	}
	if r.kind == kindCarry {
		r.hard = g.index.hard // Its commit index may have moved on meanwhile.
	} else if len(r.entries) > 0 {
		kept := len(g.cached) - min(len(g.cached), int(g.index.last()+1-r.first))
		clear(g.cached[kept:])
		g.cached = append(g.cached[:kept], r.entries...)
	}
	g.index.apply(&r.change, slots, record)
	g.keepCached(uint64(len(g.index.slots)))
}

// settle ends the accounting of a request, before its done runs.
func (g *Group) settle(r *request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.obstacle.Store(nil)
	g.queuedBytes -= r.entryBytes
	if r.replaces {
		g.replacing--
	}
	g.account()
}

// land follows a request's done, which no later one may overtake.
func (g *Group) land() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight--
}

func (g *Group) retire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	last := g.index.last()
	g.index = index{hard: g.index.hard, base: Position{last, g.index.term(last)}, released: last}
	g.cached, g.retired = nil, true
	g.account()
}

func (g *Group) finishReplay() error {
	if hole := slices.Index(g.index.slots, slot{}); hole >= 0 {
		return fmt.Errorf("%w: the commit log lacks entry %d of shard %d",
			store.ErrCorrupt, g.index.base.Index+1+uint64(hole), g.shardID)
	}
	g.queuedHard, g.queuedLast = g.index.hard, g.index.last()
	g.account()
	return nil
}
