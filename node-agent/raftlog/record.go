package raftlog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/store"
)

// A record is its format, then changes. Every number is an unsigned varint.
//
//	change: kind, shard, term, vote, commit, base index, base term, first index, count, entries
//	entry:  term, type + 1 (0 if unset), size, data
const recordFormat = 1

const lastEntryType = uint64(raftpb.EntryConfChangeV2) + 1

type kind uint64

const (
	kindAppend kind = iota + 1 // Replaces the entries from its first on.
	kindCarry                  // Repeats entries from a segment that is about to be dropped.
	kindReset
	kindRemove
)

// These are the most that a change and an entry take, beyond their data.
const (
	changeOverheadBytes = 64
	entryOverheadBytes  = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type hardState struct{ term, vote, commit uint64 }

func hardStateOf(hard *raftpb.HardState) hardState {
	return hardState{hard.GetTerm(), hard.GetVote(), hard.GetCommit()}
}

// change holds all of a group's state, so that the latest one stands without the earlier.
type change struct {
	kind    kind
	shardID uint64
	hard    hardState
	base    Position
	first   uint64 // The index of its first entry.
}

// encoder builds one record, and keeps its memory for the next.
type encoder struct {
	record []byte
	slots  []slot // Of its entries, with addresses within the record.
}

func (e *encoder) reset() {
	if cap(e.record) > 2*maxBatchBytes {
		e.record = nil
	}
	e.record, e.slots = e.record[:0], e.slots[:0]
}

func (e *encoder) put(numbers ...uint64) {
	for _, n := range numbers {
		e.record = binary.AppendUvarint(e.record, n)
	}
}

func (e *encoder) add(c *change, entries []*raftpb.Entry) {
	if len(e.record) == 0 {
		e.put(recordFormat)
	}
	e.put(uint64(c.kind), c.shardID, c.hard.term, c.hard.vote, c.hard.commit, c.base.Index, c.base.Term,
		c.first, uint64(len(entries)))
	for _, entry := range entries {
		start := len(e.record)
		var entryType uint64
		if entry.Type != nil {
			entryType = uint64(*entry.Type) + 1
		}
		e.put(entry.GetTerm(), entryType, uint64(len(entry.Data)))
		e.record = append(e.record, entry.Data...)
		e.slots = append(e.slots, newSlot(entry.GetTerm(), start, e.record[start:]))
	}
}

// decoder reads zeros once it has run short.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.rest, d.short = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) entry() (term, entryType uint64, data []byte) {
	term, entryType = d.number(), d.number()
	if size := d.number(); size > uint64(len(d.rest)) {
		d.rest, d.short = nil, true
	} else if size > 0 {
		data, d.rest = d.rest[:size:size], d.rest[size:]
	}
	return term, entryType, data
}

// decodeEntry keeps the bytes, which must have passed their checksum.
func decodeEntry(index uint64, encoded []byte) *raftpb.Entry {
	d := decoder{rest: encoded}
	term, entryType, data := d.entry()
	entry := &raftpb.Entry{Index: &index, Term: &term, Data: data}
	if entryType != 0 {
		entry.Type = raftpb.EntryType(entryType - 1).Enum()
	}
	return entry
}

// decodeRecord visits each change with its entries' slots, whose addresses are within the record.
func decodeRecord(record []byte, visit func(*change, []slot)) error {
	d := decoder{rest: record}
	if format := d.number(); format > recordFormat {
		return fmt.Errorf("%w: it has format %d, and this version of Kaiso reads up to %d: run a newer one",
			store.ErrInvalid, format, recordFormat)
	}
	var slots []slot
	for len(d.rest) > 0 {
		c := change{
			kind: kind(d.number()), shardID: d.number(), hard: hardState{d.number(), d.number(), d.number()},
			base: Position{d.number(), d.number()}, first: d.number(),
		}
		slots = slots[:0]
		known := c.kind >= kindAppend && c.kind <= kindRemove
		for count := d.number(); count > 0 && !d.short; count-- {
			start := len(record) - len(d.rest)
			term, entryType, _ := d.entry()
			known = known && entryType <= lastEntryType
			slots = append(slots, newSlot(term, start, record[start:len(record)-len(d.rest)]))
		}
		if d.short || !known || (len(slots) > 0 && c.first <= c.base.Index) {
			return fmt.Errorf("%w: it is malformed", store.ErrCorrupt)
		}
		visit(&c, slots)
	}
	return nil
}
