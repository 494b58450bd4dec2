// Package disksort sorts any number of byte strings in a fixed amount of memory.
package disksort

import (
	"bytes"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// fanIn runs of one size are merged into one, so open files grow only with the logarithm of the input.
	fanIn = 32
	// itemOverheadBytes is a slice's header.
	itemOverheadBytes = 24
)

// Sorter takes items with Add, and then returns them in order with Next. What does not fit in
// memory goes to files in the temporary folder, which have no name, so that a crash leaves none behind.
// One goroutine may use it.
type Sorter struct {
	memoryBytes, heldBytes int
	held                   [][]byte
	// levels[n] holds runs that have been merged n times.
	levels [][]*run
	// spilling writes one batch to levels while the next one gathers.
	spilling errgroup.Group
	result   *merger
}

// New returns a sorter that holds about memoryBytes of items, and as much again while it writes them out.
func New(memoryBytes int) *Sorter { return &Sorter{memoryBytes: memoryBytes} }

// Add keeps the item, which must not change afterwards. A failure to write it may come with a later call.
func (s *Sorter) Add(item []byte) error {
	s.held = append(s.held, item)
	if s.heldBytes += cap(item) + itemOverheadBytes; s.heldBytes < s.memoryBytes {
		return nil
	}
	if err := s.spilling.Wait(); err != nil {
		return explain(err)
	}
	items := s.held
	s.held, s.heldBytes = nil, 0
	s.spilling.Go(func() error { return s.spill(0, sorted(items)) })
	return nil
}

// Next returns the least item that is left, or io.EOF.
func (s *Sorter) Next() (item []byte, err error) {
	if s.result == nil {
		last := sorted(s.held)
		if s.held, err = nil, s.spilling.Wait(); err == nil {
			s.result, err = merge(slices.Concat(s.levels...), last)
		}
		if err != nil {
			return nil, explain(err)
		}
	}
	item, err = s.result.next()
	return item, explain(err)
}

// Close frees the files.
func (s *Sorter) Close() {
	_ = s.spilling.Wait() // Its files go either way.
	closeAll(slices.Concat(s.levels...))
	*s = Sorter{}
}

// source returns items in order, and then io.EOF.
type source func() ([]byte, error)

func sorted(items [][]byte) source {
	slices.SortFunc(items, bytes.Compare)
	return func() (item []byte, _ error) {
		if len(items) == 0 {
			return nil, io.EOF
		}
		item, items = items[0], items[1:]
		return item, nil
	}
}

func (s *Sorter) spill(level int, items source) error {
	written, err := writeRun(items)
	if err != nil {
		return err
	}
	if level == len(s.levels) {
		s.levels = append(s.levels, nil)
	}
	if s.levels[level] = append(s.levels[level], written); len(s.levels[level]) < fanIn {
		return nil
	}
	full := s.levels[level]
	s.levels[level] = nil
	defer closeAll(full)
	merged, err := merge(full)
	if err != nil {
		return err
	}
	return s.spill(level+1, merged.next)
}

func explain(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return fmt.Errorf("sort in the temporary folder: %w; set TMPDIR to a folder with room", err)
}

// merger is a heap of the sources that have an item left.
type merger []head

type head struct {
	item []byte
	rest source
}

func merge(runs []*run, sources ...source) (*merger, error) {
	for _, r := range runs {
		sources = append(sources, r.read())
	}
	var m merger
	for _, rest := range sources {
		if item, err := rest(); err == nil {
			heap.Push(&m, head{item, rest})
		} else if !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return &m, nil
}

func (m *merger) next() (least []byte, err error) {
	if len(*m) == 0 {
		return nil, io.EOF
	}
	top := &(*m)[0]
	least = top.item
	switch top.item, err = top.rest(); {
	case err == nil:
		heap.Fix(m, 0)
	case errors.Is(err, io.EOF):
		heap.Pop(m)
	default:
		return nil, err
	}
	return least, nil
}

func (m *merger) Len() int           { return len(*m) }
func (m *merger) Less(i, j int) bool { return bytes.Compare((*m)[i].item, (*m)[j].item) < 0 }
func (m *merger) Swap(i, j int)      { (*m)[i], (*m)[j] = (*m)[j], (*m)[i] }
func (m *merger) Push(h any)         { *m = append(*m, h.(head)) }

func (m *merger) Pop() any {
	*m = (*m)[:len(*m)-1]
	return nil
}
