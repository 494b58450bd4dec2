package store

// #include "kaiso/ingest.h"
import "C"

import (
	"slices"
	"unsafe"
)

// Ingest is like Apply and then Flush, but writes table files for the deepest level that can take
// them, past the memtable and the block cache. It takes no DeleteRange, and must not overlap
// another write. After any failure it may be repeated. loadBytes, unless 0, is all that the node
// is to take in this way: the tables pass over a tier that has no room for that.
func (i *Instance) Ingest(w *Writes, loadBytes uint64) error {
	list := w.records.list
	return check(C.kaiso_instance_ingest(i.handle, unsafe.SliceData(list), C.size_t(len(list)), pointer(w.records.bytes), C.uint64_t(loadBytes)))
}

// Grow makes room for more keys and values.
func (w *Writes) Grow(bytes int) { w.records.bytes = slices.Grow(w.records.bytes, bytes) }
