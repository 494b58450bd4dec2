package store

// #include "kaiso/storage.h"
import "C"

import "unsafe"

// records is a list of keys in the form that crosses into C++ without further copies.
type records struct {
	list  []C.kaiso_record
	bytes []byte
}

func (r *records) add(record C.kaiso_record, key, value []byte) {
	record.offset = C.uint64_t(len(r.bytes))
	record.key_size = C.uint32_t(len(key))
	record.value_size = C.uint32_t(len(value))
	r.list = append(r.list, record)
	r.bytes = append(append(r.bytes, key...), value...)
}

func (r *records) reset() {
	r.list, r.bytes = r.list[:0], r.bytes[:0]
}

// Writes is a list of writes. The zero value is empty. It copies what it is given.
type Writes struct {
	records records
}

// Put sets a key.
func (w *Writes) Put(space Space, key, value []byte, header Header) {
	w.records.add(C.kaiso_record{
		space:         C.uint8_t(space),
		kind:          C.KAISO_PUT,
		version:       C.uint64_t(header.Version),
		written_at_ms: C.int64_t(header.WrittenAtMs),
		expires_at_ms: C.int64_t(header.ExpiresAtMs),
	}, key, value)
}

// Delete removes a key.
func (w *Writes) Delete(space Space, key []byte) {
	w.records.add(C.kaiso_record{space: C.uint8_t(space), kind: C.KAISO_DELETE}, key, nil)
}

// DeleteRange removes [start, end). An empty end means no end.
func (w *Writes) DeleteRange(space Space, start, end []byte) {
	w.records.add(C.kaiso_record{space: C.uint8_t(space), kind: C.KAISO_DELETE_RANGE}, start, end)
}

// Len is the number of writes.
func (w *Writes) Len() int { return len(w.records.list) }

// Bytes is the size of the keys and values.
func (w *Writes) Bytes() int { return len(w.records.bytes) }

// Reset empties the list and keeps its memory.
func (w *Writes) Reset() { w.records.reset() }

// Apply makes the writes in order, atomically, and durably unless Config.Unlogged is set. After
// a failure other than ErrInvalid they may or may not have been applied. After ErrNoSpace, earlier
// Applies are kept and this one may be repeated. Once the writes are durable, compaction may drop
// keys that expire at or before timeMs.
func (i *Instance) Apply(w *Writes, timeMs int64) error {
	if i.views.count.Load() > 0 {
		timeMs = 0 // RocksDB's compaction filter pays no heed to snapshots.
	}
	list := w.records.list
	return check(C.kaiso_instance_apply(i.handle, unsafe.SliceData(list), C.size_t(len(list)),
		pointer(w.records.bytes), C.int64_t(timeMs)))
}

// Refusal says why the caller should accept no more values for now: ErrNoSpace if the fast tier is too full for a
// vlog index, and ErrBusy if the overflow is full. Apply still takes what has been accepted. It does no I/O.
func (i *Instance) Refusal() error { return check(C.kaiso_instance_refusal(i.handle)) }
