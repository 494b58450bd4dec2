package store

// #include "kaiso/storage.h"
import "C"

import (
	"encoding/hex"
	"fmt"
)

// Space is one of an instance's two ordered maps. One Apply covers both atomically.
type Space uint8

// The spaces.
const (
	Data  Space = C.KAISO_DATA  // Users' keys.
	State Space = C.KAISO_STATE // The owner's bookkeeping.
)

// Header is stored with every value. Times are Unix milliseconds.
type Header struct {
	Version     uint64
	WrittenAtMs int64
	ExpiresAtMs int64 // 0 means never.
}

// Instance is one engine. Its methods are safe for concurrent use, until Close.
type Instance struct {
	handle *C.kaiso_instance
	views  views
}

// OpenInstance opens a listed instance. It fails with ErrNotFound for a label that the
// catalogue lacks, and with ErrCorrupt when a listed instance's files are gone.
func (n *Node) OpenInstance(label string) (*Instance, error) {
	return n.openInstance(label, C.KAISO_FAIL)
}

// Engine is how an instance stores its keys. It keeps the one that it was created with.
type Engine string

// The engines. The zero value means LSM.
const (
	LSM      Engine = "lsm"
	ValueLog Engine = "vlog"
)

// Known reports whether this release has the engine.
func (e Engine) Known() bool { return e == "" || e == LSM || e == ValueLog }

// OpenOrCreateInstance is like OpenInstance, but creates an unlisted instance.
// A label is 1 to 64 of a-z, 0-9 and "-".
func (n *Node) OpenOrCreateInstance(label string, engine Engine) (*Instance, error) {
	switch {
	case !engine.Known():
		return nil, fmt.Errorf("%w: there is no engine %.64q: use lsm or vlog", ErrInvalid, engine)
	case engine == ValueLog:
		return n.openInstance(label, C.KAISO_CREATE_VLOG)
	}
	return n.openInstance(label, C.KAISO_CREATE_LSM)
}

func (n *Node) openInstance(label string, ifAbsent C.kaiso_if_absent) (*Instance, error) {
	var handle *C.kaiso_instance
	if err := check(C.kaiso_instance_open(n.handle, view([]byte(label)), ifAbsent, &handle)); err != nil {
		return nil, err
	}
	return &Instance{handle: handle}, nil
}

// Close waits for running flushes and releases the instance. It starts no flush.
func (i *Instance) Close() {
	for open := range i.views.open.Range {
		open.(*View).Close()
	}
	C.kaiso_instance_close(i.handle)
	i.handle = nil
}

func (i *Instance) call(name string, arguments any) error { return i.ask(name, arguments, nil) }

func (i *Instance) ask(name string, arguments, reply any) error {
	return command(func(name, arguments C.kaiso_bytes) C.kaiso_result {
		return C.kaiso_instance_call(i.handle, name, arguments)
	}, name, arguments, reply)
}

// Flush writes the memtables to table files. It waits for compactions only behind an Apply
// that is waiting for them.
func (i *Instance) Flush() error { return i.call("flush", nil) }

// Compact merges all of the instance into its last level.
func (i *Instance) Compact() error { return i.call("compact", nil) }

// CompactRange merges the tables that hold Data in [start, end). An empty end means no end.
func (i *Instance) CompactRange(start, end []byte) error {
	return i.call("compact_range", map[string]string{"start": hex.EncodeToString(start), "end": hex.EncodeToString(end)})
}

// WaitForCompactions returns once no flush or compaction is running, due or deferred.
func (i *Instance) WaitForCompactions() error { return i.call("wait_for_compactions", nil) }

// Checkpoint flushes, and durably creates a closed instance with this one's contents, sharing its table files.
func (i *Instance) Checkpoint(label string) error { return i.call("checkpoint", label) }

// Estimate returns the bytes of Data in [start, end), memtables and garbage included. An empty
// end means no end. It does no I/O.
func (i *Instance) Estimate(start, end []byte) (uint64, error) {
	var bytes C.uint64_t
	err := check(C.kaiso_instance_estimate(i.handle, view(start), view(end), &bytes))
	return uint64(bytes), err
}

// Middle returns a Data key near the middle of [start, end) by bytes, and never the first of
// several. It reads about 1 MiB, and may flush. It fails with ErrNotFound if there is no key,
// and with ErrBusy if it meets a million deleted ones in a row.
func (i *Instance) Middle(start, end []byte) ([]byte, error) {
	return take(C.kaiso_instance_middle(i.handle, view(start), view(end)))
}
