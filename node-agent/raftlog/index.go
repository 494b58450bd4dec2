package raftlog

import (
	"hash/crc32"
	"iter"
	"slices"

	"kaiso.dev/kaiso/node-agent/store"
)

// address is a segment's number, above an offset in it.
type address uint64

const offsetBits = 27 // For the largest record.

func addressOf(place store.LogPlace) address {
	return address(place.Segment<<offsetBits | place.Offset)
}
func (a address) segment() uint64 { return uint64(a) >> offsetBits }
func (a address) offset() uint64  { return uint64(a) & (1<<offsetBits - 1) }

// slot locates one entry. Its checksum lets the entry be read without the rest of its record.
type slot struct {
	term           uint64
	at             address
	size, checksum uint32
}

func newSlot(term uint64, offset int, encoded []byte) slot {
	return slot{term, address(offset), uint32(len(encoded)), crc32.Checksum(encoded, castagnoli)}
}

func (s slot) end() address { return s.at + address(s.size) }

// index is what is durable of one group. The same changes build it in a replay and afterwards, but in a
// replay it has empty slots, until it comes to the entries that were carried forward.
type index struct {
	hard         hardState
	base         Position
	slots        []slot // From base.Index + 1 on.
	stateSegment uint64 // Holds the latest change.
	carried      uint64 // Past this index, segments are in order.

	released  uint64
	liveBytes uint64 // Of the entries past released.
}

func (x *index) last() uint64 { return x.base.Index + uint64(len(x.slots)) }

// between returns the slots of [lo, hi).
func (x *index) between(lo, hi uint64) []slot { return x.slots[lo-x.base.Index-1 : hi-x.base.Index-1] }

func (x *index) term(i uint64) uint64 {
	if i == x.base.Index {
		return x.base.Term
	}
	return x.slots[i-x.base.Index-1].term
}

// liveBetween adds up the entries of [lo, hi) that exist and are unreleased.
func (x *index) liveBetween(lo, hi uint64) (bytes uint64) {
	if lo, hi = max(lo, x.released+1), min(hi, x.last()+1); lo < hi {
		for _, s := range x.between(lo, hi) {
			bytes += uint64(s.size)
		}
	}
	return bytes
}

func (x *index) release(through uint64) {
	x.liveBytes -= x.liveBetween(0, through+1)
	x.released = max(x.released, through)
}

// apply takes in a change from the record at the given address.
func (x *index) apply(c *change, slots []slot, record address) {
	x.hard, x.stateSegment = c.hard, record.segment()
	if c.base.Index >= x.base.Index {
		x.release(c.base.Index)
		dropped := min(c.base.Index-x.base.Index, uint64(len(x.slots)))
		x.base, x.slots = c.base, x.slots[dropped:]
		if dropped > uint64(len(x.slots)) {
			x.slots = slices.Clone(x.slots) // Or a group that falls idle would keep its memory.
		}
	}
	if len(slots) == 0 {
		return
	}
	end := c.first + uint64(len(slots))
	if c.kind == kindAppend {
		x.liveBytes -= x.liveBetween(c.first, x.last()+1)
		x.slots = x.slots[:min(uint64(len(x.slots)), c.first-x.base.Index-1)]
	} else {
		x.liveBytes -= x.liveBetween(c.first, end)
		x.carried = max(x.carried, end-1)
	}
	for x.last()+1 < end {
		x.slots = append(x.slots, slot{})
	}
	placed := x.between(c.first, end)
	for i, s := range slots {
		s.at += record
		placed[i] = s
	}
	x.liveBytes += x.liveBetween(c.first, end)
}

// within yields, from an index on, the entries that lie in the segment or an earlier one.
func (x *index) within(segment, from uint64) iter.Seq2[uint64, slot] {
	return func(yield func(uint64, slot) bool) {
		for i := from; i <= x.last(); i++ {
			if s := x.slots[i-x.base.Index-1]; s.at.segment() <= segment {
				if !yield(i, s) {
					return
				}
			} else if i > x.carried {
				return
			}
		}
	}
}
