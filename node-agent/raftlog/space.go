package raftlog

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"kaiso.dev/kaiso/node-agent/store"
)

var (
	errOutOfSpace   = fmt.Errorf("%w for the commit log; raise a data tier's capacity, or add a device", store.ErrNoSpace)
	errHoldsTooMuch = fmt.Errorf("%w: too much of the shard's log is not flushed yet", store.ErrBusy)
)

// Unreleased entries may take three quarters of the bound, and a group as much as all groups leave free
// of that. So however many are stuck, they are refused while there is still room for the others.
func (l *Log) poolBytes() uint64 { return l.boundBytes / 4 * 3 }

func (l *Log) allowanceBytes() uint64 { return l.poolBytes() - min(l.poolBytes(), l.heldBytes.Load()) }

// share is what a group counts for. One that overshoots, by a huge entry, takes no more from the others.
func (l *Log) share(heldBytes uint64) uint64 { return min(heldBytes, l.poolBytes()/2) }

type segment struct {
	number, fileBytes, recordBytes uint64
}

func (w *writer) note(place store.LogPlace, record []byte) {
	const frameBytes = 64 // On average, beyond its record.
	if len(w.segments) == 0 || w.segments[len(w.segments)-1].number != place.Segment {
		w.segments = append(w.segments, segment{number: place.Segment, fileBytes: place.SegmentBytes})
		w.unsurveyedBytes += place.SegmentBytes
	}
	w.segments[len(w.segments)-1].recordBytes += uint64(len(record)) + frameBytes
	w.unsurveyedBytes += uint64(len(record)) + frameBytes
}

// checkSpace reports whether the log's room has changed for the better or the worse.
func (w *writer) checkSpace() bool {
	pressure, err := w.log.file.State()
	if err != nil {
		w.log.fail(err)
	}
	if full := pressure == store.LogFull; w.log.outOfSpace.Swap(full) != full {
		if full {
			w.log.logger.Warn("the commit log is out of space")
		} else {
			w.log.logger.Info("the commit log has space again")
		}
	}
	// Entries that do not fit refuse only their own group, but the log frees what it can for them.
	if w.lacksSpace {
		pressure = store.LogFull
	}
	changed := pressure != w.pressure
	w.pressure = pressure
	return changed
}

// beyond counts the oldest segments that lie past the newest so many bytes. The one in use never does.
// Short of space, the log keeps nothing that it can do without.
func (w *writer) beyond(bytes uint64) int {
	if w.pressure != store.LogRoomy {
		bytes = 0
	}
	var total uint64
	for i := len(w.segments) - 1; i >= 0; i-- {
		if total += w.segments[i].fileBytes; total > bytes {
			return min(i+1, len(w.segments)-1)
		}
	}
	return 0
}

// makeRoom keeps the log within its bound, and reports whether it should be called again in a while.
func (w *writer) makeRoom() bool {
	w.unsurveyedBytes = 0
	groups := w.log.allGroups()
	// Two segments of a sixteenth each are the next one, and one on its way out.
	keptBytes := w.log.boundBytes / 8 * 7
	for w.log.Failure() == nil && (w.beyond(keptBytes) > 0 || w.oldestIsUnwanted(groups)) {
		dropped, carriedBytes := w.dropOldest(groups)
		if !dropped {
			break
		}
		if carriedBytes > w.log.batchBytes { // Let the waiting appends in.
			w.unsurveyedBytes += carriedBytes
			w.log.wakeWriter()
			break
		}
	}
	if w.log.Failure() != nil {
		return false
	}
	return w.askForReleases(groups) || w.pressure == store.LogFull || w.beyond(keptBytes) > 0
}

// oldestIsUnwanted lets a node without followers leave the room to the cache. It stops one segment past the
// age at which groups are asked to flush, so that the log keeps an even size and goes on reusing its files.
func (w *writer) oldestIsUnwanted(groups []*Group) bool {
	return w.beyond(w.log.boundBytes/16*9) > 0 && !slices.ContainsFunc(groups, func(g *Group) bool {
		return !g.alone.Load() || g.pinnedIndex(w.segments[0].number, false) != 0
	})
}

// askForReleases calls on the groups that are halfway to being refused or to being carried forward.
func (w *writer) askForReleases(groups []*Group) (asked bool) {
	var old uint64
	if count := w.beyond(w.log.boundBytes / 2); count > 0 {
		old = w.segments[count-1].number
	}
	for _, g := range groups {
		heavy := g.heldBytes.Load() > w.log.allowanceBytes()/2
		index := g.pinnedIndex(old, heavy)
		if index != 0 && w.pinned != nil {
			w.pinned(g.shardID, index)
		}
		asked = asked || heavy || index != 0
	}
	return asked
}

// pinnedIndex returns the index that the group should release, or 0.
func (g *Group) pinnedIndex(oldSegment uint64, heavy bool) (index uint64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	x := &g.index
	for i := range x.within(oldSegment, x.released+1) {
		index = i
	}
	if heavy && x.last() > x.released {
		// Not the newest entries, which may not have been applied yet.
		index = max(index, x.released+(x.last()-x.released+1)/2)
	}
	return index
}

// carry is what one group must write again before a segment can go.
type carry struct {
	change
	group *Group
	runs  [][2]uint64 // Of unreleased entries, each [lo, hi).
	bytes uint64
}

func (g *Group) planCarry(segment uint64) (c carry, needed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	x := &g.index
	c = carry{change: change{kind: kindCarry, shardID: g.shardID, hard: x.hard, base: x.base}, group: g}
	for i, s := range x.within(segment, x.base.Index+1) {
		if i <= x.released {
			c.base = Position{i, s.term}
			continue
		}
		if len(c.runs) == 0 || c.runs[len(c.runs)-1][1] != i {
			c.runs = append(c.runs, [2]uint64{i, i})
		}
		c.runs[len(c.runs)-1][1]++
		c.bytes += uint64(s.size)
	}
	return c, c.base != x.base || len(c.runs) > 0 || x.stateSegment <= segment
}

func (w *writer) dropOldest(groups []*Group) (dropped bool, carriedBytes uint64) {
	oldest := w.segments[0]
	var carries []carry
	for _, g := range groups {
		if c, needed := g.planCarry(oldest.number); needed {
			carries = append(carries, c)
			carriedBytes += c.bytes + changeOverheadBytes/2
		}
	}
	if carriedBytes > oldest.fileBytes/4 && !w.hasGarbage(groups) {
		return false, 0
	}
	if err := w.writeCarries(carries); err != nil {
		if w.mayPass(err) && !errors.Is(err, store.ErrNoSpace) {
			w.warn(err)
		}
		return false, 0
	}
	w.segments = w.segments[1:]
	w.log.reading.Lock()
	defer w.log.reading.Unlock()
	w.log.file.DropBefore(w.segments[0].number)
	return true, carriedBytes
}

// hasGarbage reports whether going round the log would free enough to be worth the copying.
func (w *writer) hasGarbage(groups []*Group) bool {
	var recordBytes, liveBytes uint64
	for _, s := range w.segments[:len(w.segments)-1] {
		recordBytes += s.recordBytes
	}
	for _, g := range groups {
		g.mu.Lock()
		liveBytes += g.index.liveBytes + changeOverheadBytes
		g.mu.Unlock()
	}
	return recordBytes > liveBytes+liveBytes/8
}

func (w *writer) writeCarries(carries []carry) error {
	var requests []request
	var entryBytes uint64
	for _, c := range carries {
		if len(c.runs) == 0 {
			requests = append(requests, request{change: c.change, group: c.group})
		}
		for _, run := range c.runs {
			entries, err := c.group.Entries(run[0], run[1], math.MaxUint64)
			if err != nil {
				return err
			}
			requests = request{change: c.change, group: c.group, entries: entries}.split(requests, w.log.batchBytes)
		}
		entryBytes += c.bytes
	}
	for len(requests) > 0 {
		count := w.batch(requests)
		if err := w.write(requests[:count], entryBytes <= w.segments[0].fileBytes/4); err != nil {
			return err
		}
		requests = requests[count:]
	}
	return nil
}
