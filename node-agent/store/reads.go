package store

// #include "kaiso/storage.h"
import "C"

import (
	"math"
	"slices"
	"unsafe"
)

// Entry is a stored key. Its slices stay valid until the Reads or Page that gave it is
// used again. Expired entries are returned like any other, until compaction drops them.
type Entry struct {
	Key   []byte // Set by Scan only.
	Value []byte
	Header
}

// results receives what a read returns, in memory that later reads reuse.
type results struct {
	list  []C.kaiso_record
	bytes []byte
}

func (r *results) prepare(count int) {
	r.list = slices.Grow(r.list[:0], count)[:count]
}

func (r *results) accept(result C.kaiso_result) error {
	overflow, err := take(result)
	if overflow != nil {
		// With headroom, so that the next read of about this size fits.
		r.bytes = slices.Grow(overflow, len(overflow)/2)
		r.bytes = r.bytes[:cap(r.bytes)]
	}
	return err
}

func (r *results) entry(index int) Entry {
	record := &r.list[index]
	keyEnd := int(record.offset) + int(record.key_size)
	valueEnd := keyEnd + int(record.value_size)
	return Entry{
		Key:    r.bytes[record.offset:keyEnd:keyEnd],
		Value:  r.bytes[keyEnd:valueEnd:valueEnd],
		Header: Header{uint64(record.version), int64(record.written_at_ms), int64(record.expires_at_ms)},
	}
}

// Reads is a list of keys and, after Get, their results. The zero value is empty.
type Reads struct {
	// NoWait makes keys that need a slow device fail with ErrWouldBlock.
	NoWait bool
	// NoValues reads headers alone.
	NoValues bool
	// Flushed sees only what is durable: on an unlogged node, what has been flushed.
	Flushed bool
	// MaxBytes, unless 0, makes the remaining keys fail with ErrBusy once the values reach it.
	MaxBytes int

	keys    records
	results results
}

// Add appends a copy of a key.
func (r *Reads) Add(space Space, key []byte) {
	r.keys.add(C.kaiso_record{space: C.uint8_t(space)}, key, nil)
}

// Len is the number of keys.
func (r *Reads) Len() int { return len(r.keys.list) }

// Reset removes the keys, and keeps the options and the memory.
func (r *Reads) Reset() { r.keys.reset() }

// Result returns the entry of a key, or why there is none: ErrNotFound when it is absent.
func (r *Reads) Result(index int) (Entry, error) {
	entry := r.results.entry(index)
	if code := C.kaiso_code(r.results.list[index].code); code != C.KAISO_OK {
		return Entry{}, errorOf(code, entry.Value)
	}
	return entry, nil
}

// Get reads the keys in one crossing. Each sees every Apply that returned before the call;
// together they are not a snapshot. Keys on slow devices are read in parallel.
func (i *Instance) Get(r *Reads) error {
	r.results.prepare(r.Len())
	flags := flag(r.NoWait, C.KAISO_READ_NO_WAIT) | flag(r.NoValues, C.KAISO_READ_NO_VALUES) |
		flag(r.Flushed, C.KAISO_READ_FLUSHED)
	return r.results.accept(C.kaiso_instance_get(i.handle, unsafe.SliceData(r.keys.list), C.size_t(r.Len()),
		pointer(r.keys.bytes), flags, byteLimit(r.MaxBytes),
		unsafe.SliceData(r.results.list), pointer(r.results.bytes), C.size_t(len(r.results.bytes))))
}

// Range says what a Scan reads.
type Range struct {
	Space      Space
	Start, End []byte // [Start, End). An empty End means no end.
	Reverse    bool
	NoValues   bool
	MaxEntries int // At least 1. Memory is set aside for this many.
	MaxBytes   int // Unless 0, the page ends with the entry that reaches it.
}

// Page is the result of a Scan. The zero value is empty.
type Page struct {
	// More says that the range goes on past the last entry.
	More    bool
	results results
}

// Len is the number of entries.
func (p *Page) Len() int { return len(p.results.list) }

// Bytes is the size of the keys and values.
func (p *Page) Bytes() int {
	if p.Len() == 0 {
		return 0
	}
	last := &p.results.list[p.Len()-1]
	return int(last.offset) + int(last.key_size) + int(last.value_size)
}

// Entry returns an entry, in the order of the scan.
func (p *Page) Entry(index int) Entry { return p.results.entry(index) }

// Scan fills the page from one snapshot.
func (i *Instance) Scan(r Range, p *Page) error {
	p.results.prepare(r.MaxEntries)
	flags := flag(r.Reverse, C.KAISO_READ_REVERSE) | flag(r.NoValues, C.KAISO_READ_NO_VALUES)
	var page C.kaiso_page
	return p.accept(C.kaiso_instance_scan(i.handle, C.int(r.Space), view(r.Start), view(r.End), flags,
		byteLimit(r.MaxBytes), unsafe.SliceData(p.results.list), C.size_t(r.MaxEntries),
		pointer(p.results.bytes), C.size_t(len(p.results.bytes)), &page), &page)
}

func (p *Page) accept(result C.kaiso_result, page *C.kaiso_page) error {
	p.results.list, p.More = p.results.list[:page.count], page.more != 0
	return p.results.accept(result)
}

func flag(set bool, bit C.int) C.int {
	if set {
		return bit
	}
	return 0
}

func byteLimit(bytes int) C.size_t {
	if bytes == 0 {
		return math.MaxInt64
	}
	return C.size_t(bytes)
}

// TierRead returns the position of the slowest tier that a key's Get read, or -1 if memory alone answered.
func (r *Reads) TierRead(index int) int { return int(r.results.list[index].tier) - 1 }
