package store

// #include "kaiso/storage.h"
import "C"

import (
	"encoding/json"
	"fmt"
	"io"
)

// File is one file of an Export.
type File struct {
	Name  string `json:"name"`
	Bytes uint64 `json:"bytes"`
	Level int32  `json:"level"` // Of a table.
}

// Export is one state of an instance. It reads as its files' bytes, one file after another.
// It is for one goroutine at a time, and must be closed before its node.
type Export struct {
	handle *C.kaiso_export
	files  []File
	unread uint64
}

// Export flushes the instance and pins what it holds. Writes and compactions go on.
func (i *Instance) Export() (*Export, error) {
	var handle *C.kaiso_export
	list, err := take(C.kaiso_export_open(i.handle, &handle))
	if err != nil {
		return nil, err
	}
	e := &Export{handle: handle}
	if err := json.Unmarshal(list, &e.files); err != nil {
		e.Close()
		return nil, fmt.Errorf("decode the export's files: %w", err)
	}
	for _, file := range e.files {
		e.unread += file.Bytes
	}
	return e, nil
}

// Files lists the files, in the order of their bytes.
func (e *Export) Files() []File { return e.files }

// Read implements io.Reader. Only the last read is short.
func (e *Export) Read(p []byte) (int, error) {
	if e.unread == 0 {
		return 0, io.EOF
	}
	size := min(uint64(len(p)), e.unread)
	if err := check(C.kaiso_export_read(e.handle, pointer(p), C.size_t(size))); err != nil {
		return 0, err
	}
	e.unread -= size
	return int(size), nil
}

// Close lets go of the files.
func (e *Export) Close() {
	C.kaiso_export_close(e.handle)
	e.handle = nil
}

// Import makes a new instance of an Export's bytes, with each table where this node's scheme
// wants its level. It is for one goroutine at a time, and must be closed before its node.
type Import struct {
	handle *C.kaiso_import
}

// Import begins an instance under an unused label. It fails with ErrInvalid unless an Export
// could have these files, and with ErrNoSpace if they do not fit.
func (n *Node) Import(label string, files []File) (*Import, error) {
	list, err := json.Marshal(files)
	if err != nil {
		return nil, fmt.Errorf("encode the import's files: %w", err)
	}
	var handle *C.kaiso_import
	if err := check(C.kaiso_import_open(n.handle, view([]byte(label)), view(list), &handle)); err != nil {
		return nil, err
	}
	return &Import{handle}, nil
}

// Write implements io.Writer.
func (m *Import) Write(p []byte) (int, error) {
	if err := check(C.kaiso_import_write(m.handle, view(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Finish proves that the instance is whole, that it opens and that every block is sound. Then it
// lists it, durably and closed.
func (m *Import) Finish() error { return check(C.kaiso_import_finish(m.handle)) }

// Close removes all of the instance, as a crash would, unless Finish has succeeded.
func (m *Import) Close() {
	C.kaiso_import_close(m.handle)
	m.handle = nil
}
