package raftlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/store"
)

const (
	maxBatchBytes = 4 << 20
	// retryInterval paces the writer while it waits for space, a file or a Release. Otherwise it has no timer.
	retryInterval   = 100 * time.Millisecond
	warningInterval = 10 * time.Second
)

// request is a change on its way to the device.
type request struct {
	change
	group      *Group // Nil for a removal.
	entries    []*raftpb.Entry
	entryBytes uint64
	replaces   bool // It overwrites entries.
	unwritten  bool // It only keeps its place among the group's requests.
	err        error
	done       func(error) // Or nil.
}

// split appends the request to list in pieces that each fit a batch. A crash may keep only the first
// pieces, so none says that more is committed than it holds.
func (r request) split(list []request, batchBytes uint64) []request {
	for {
		piece, count := r, 0
		for _, entry := range r.entries {
			size := uint64(len(entry.Data)) + entryOverheadBytes
			if count > 0 && piece.entryBytes+size > batchBytes {
				break
			}
			piece.entryBytes += size
			count++
		}
		if count > 0 {
			piece.first = r.entries[0].GetIndex()
		}
		if count == len(r.entries) {
			return append(list, piece)
		}
		piece.entries, r.entries, piece.done = r.entries[:count], r.entries[count:], nil
		if r.kind == kindAppend {
			piece.hard.commit = min(piece.hard.commit, piece.first+uint64(count)-1)
		}
		list = append(list, piece)
	}
}

// writer is the one goroutine that changes the file and the groups' indexes.
type writer struct {
	log     *Log
	pinned  func(shardID, index uint64)
	encoder encoder
	cache   cache

	waiting     []request // To be tried again, in order.
	lacksSpace  bool      // One of them waits for space.
	nextWarning time.Time

	segments        []segment // Oldest first.
	unsurveyedBytes uint64
	pressure        store.LogPressure
}

func (w *writer) replay(place store.LogPlace, record []byte) error {
	w.note(place, record)
	err := decodeRecord(record, func(c *change, slots []slot) {
		groups := w.log.groups
		if c.kind == kindRemove {
			delete(groups, c.shardID)
			return
		}
		if c.kind == kindReset || groups[c.shardID] == nil {
			groups[c.shardID] = &Group{log: w.log, shardID: c.shardID}
		}
		groups[c.shardID].index.apply(c, slots, addressOf(place))
	})
	if err != nil {
		return fmt.Errorf("the record at byte %d of segment %d of the commit log: %w", place.Offset, place.Segment, err)
	}
	return nil
}

func (w *writer) run() {
	l := w.log
	defer close(l.stopped)
	retry := time.After(retryInterval)
	var requests []request
	for {
		due := false
		select {
		case <-l.wake:
		case <-retry:
			due, retry = true, nil
		}
		l.mu.Lock()
		requests, l.queue = l.queue, requests[:0]
		closing := l.closing
		l.mu.Unlock()

		if due {
			waiting := w.waiting
			w.waiting, w.lacksSpace = nil, false
			w.writeAll(waiting)
		}
		w.writeAll(requests)
		clear(requests)
		if closing {
			w.finish(w.waiting, ErrClosed)
			return
		}
		unfinished := false
		if changed := w.checkSpace(); changed || due || w.unsurveyedBytes >= l.batchBytes {
			unfinished = w.makeRoom()
		}
		if retry == nil && (unfinished || len(w.waiting) > 0) {
			retry = time.After(retryInterval)
		}
	}
}

// batch counts the first requests that go into one record. A reset or a removal ends it, since it
// decides the fate of the requests after it.
func (w *writer) batch(requests []request) int {
	var size uint64
	for i := range requests {
		r := &requests[i]
		if size += r.entryBytes + changeOverheadBytes; i > 0 && size > w.log.batchBytes {
			return i
		}
		if r.kind == kindReset || r.kind == kindRemove {
			return i + 1
		}
	}
	return len(requests)
}

func (w *writer) writeAll(requests []request) {
	for len(requests) > 0 {
		batch := requests[:w.batch(requests)]
		requests = requests[len(batch):]
		if len(w.waiting) > 0 {
			batch = slices.DeleteFunc(batch, w.waitsBehind)
		}
		if err := w.write(batch, false); !w.mayPass(err) {
			w.finish(batch, err)
			continue
		}
		for i := range batch {
			w.writeOrWait(batch[i : i+1])
		}
	}
}

// writeOrWait lets a vote that fits pass another group's entries that do not.
func (w *writer) writeOrWait(one []request) {
	r := &one[0]
	if w.waitsBehind(*r) {
		return
	}
	err := w.write(one, r.kind == kindRemove)
	if r.kind != kindAppend || !w.mayPass(err) {
		w.finish(one, err)
		return
	}
	obstacle := errOutOfSpace
	if errors.Is(err, store.ErrNoSpace) {
		w.lacksSpace = true
	} else {
		obstacle = fmt.Errorf("%w: the commit log will try again: %s", store.ErrBusy, err.Error())
		w.warn(err)
	}
	r.group.obstacle.Store(&obstacle)
	w.waiting = append(w.waiting, *r)
}

// waitsBehind has an append wait if an earlier one of its group does.
func (w *writer) waitsBehind(r request) bool {
	waits := r.kind == kindAppend && slices.ContainsFunc(w.waiting, func(earlier request) bool { return earlier.group == r.group })
	if waits {
		w.waiting = append(w.waiting, r)
	}
	return waits
}

// mayPass reports whether err is a failure that is worth another try.
func (w *writer) mayPass(err error) bool { return err != nil && w.log.Failure() == nil }

func (w *writer) warn(err error) {
	if now := time.Now(); now.After(w.nextWarning) {
		w.nextWarning = now.Add(warningInterval)
		w.log.logger.Warn("the commit log will try again", "error", err)
	}
}

// write makes the requests durable, as one record, and then readable.
func (w *writer) write(batch []request, freesRoom bool) error {
	if err := w.log.Failure(); err != nil {
		return err
	}
	defer w.encoder.reset()
	for i := range batch {
		r := &batch[i]
		// Only this goroutine changes a base, or retires a group.
		if r.kind == kindAppend {
			if r.base = r.group.index.base; r.group.retired {
				r.err = ErrClosed
			}
		}
		if r.err == nil && !r.unwritten {
			w.encoder.add(&r.change, r.entries)
		}
	}
	var place store.LogPlace
	if record := w.encoder.record; len(record) > 0 {
		var err error
		if place, err = w.log.file.Append(record, freesRoom); err != nil {
			if _, failure := w.log.file.State(); failure != nil || errors.Is(err, store.ErrInvalid) {
				w.log.fail(err)
			}
			return err
		}
		w.note(place, record)
	}
	w.apply(batch, addressOf(place))
	return nil
}

func (w *writer) apply(batch []request, record address) {
	slots := w.encoder.slots
	for i := range batch {
		r := &batch[i]
		if r.err != nil {
			continue
		}
		if r.group != nil {
			r.group.apply(r, slots[:len(r.entries)], record)
			slots = slots[len(r.entries):]
		}
		if r.kind == kindReset || r.kind == kindRemove {
			w.log.install(r.shardID, r.group)
		} else if r.kind == kindAppend && len(r.entries) > 0 {
			w.cache.add(r)
		}
	}
}

func (w *writer) finish(requests []request, err error) {
	for i := range requests {
		r := &requests[i]
		if r.kind == kindAppend {
			r.group.settle(r)
		}
		if r.done != nil {
			r.done(cmp.Or(r.err, err))
		}
		if r.kind == kindAppend {
			r.group.land()
		}
	}
}
