package store

// #include "kaiso/view.h"
import "C"

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// View is an instance as it was at one moment. Its reads fill no cache and add no heat. While it is
// open, compaction keeps the values that it sees, also those that later Applies expire.
// It is for one goroutine at a time. Closing the instance closes it too.
type View struct {
	handle *C.kaiso_view
	views  *views
}

// views is an instance's open ones.
type views struct {
	count atomic.Int64
	open  sync.Map // With a *View for each key.
}

// View does no I/O.
func (i *Instance) View() (*View, error) {
	v := &View{views: &i.views}
	i.views.count.Add(1)
	if err := check(C.kaiso_view_open(i.handle, &v.handle)); err != nil {
		i.views.count.Add(-1)
		return nil, err
	}
	i.views.open.Store(v, nil)
	return v, nil
}

// Scan is like Instance.Scan, but always reads forwards, and with values.
func (v *View) Scan(r Range, p *Page) error {
	if v.handle == nil {
		return fmt.Errorf("%w: the view is closed", ErrInvalid)
	}
	p.results.prepare(r.MaxEntries)
	var page C.kaiso_page
	return p.accept(C.kaiso_view_scan(v.handle, C.int(r.Space), view(r.Start), view(r.End), byteLimit(r.MaxBytes),
		unsafe.SliceData(p.results.list), C.size_t(r.MaxEntries), pointer(p.results.bytes), C.size_t(len(p.results.bytes)), &page), &page)
}

// Close may be called more than once.
func (v *View) Close() {
	if _, open := v.views.open.LoadAndDelete(v); open {
		C.kaiso_view_close(v.handle)
		v.handle = nil
		v.views.count.Add(-1)
	}
}

// Tables lists the files that hold its keys and values. It does no I/O.
func (i *Instance) Tables() (tables []File, err error) {
	err = i.ask("tables", nil, &tables)
	return tables, err
}

// VerifyTable reads all of a table from its home, past every cache, and fails with ErrCorrupt if any
// block fails its checksum. A table that is no longer in use passes.
func (i *Instance) VerifyTable(name string) error { return i.call("verify_table", name) }
