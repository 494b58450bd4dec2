// Package disksort sorts any number of byte strings in a fixed amount of memory.
package disksort

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

// fanIn runs of one size are merged into one, so open files grow only with the logarithm of the input.
const fanIn = 32

// Sorter takes items with Add, and then returns them in order with Next. What does not fit in
// memory goes to files in the temporary folder, which have no name, so that a crash leaves none behind.
// One goroutine may use it.
type Sorter struct {
	memoryBytes int
	// spilling writes the spilled batch to levels while the held one gathers.
	held, spilled batch
	spilling      errgroup.Group
	// levels[n] holds runs that have been merged n times.
	levels [][]*run
	result *merger
}

// New returns a sorter that holds about memoryBytes of items, and as much again while it writes them out.
func New(memoryBytes int) *Sorter { return &Sorter{memoryBytes: memoryBytes} }

// Add copies the item. A failure to write it may come with a later call.
func (s *Sorter) Add(item []byte) error {
	if s.held.bytes == nil {
		s.held.bytes = make([]byte, 0, s.memoryBytes)
	}
	if s.held.add(item); s.held.memoryBytes() < s.memoryBytes {
		return nil
	}
	if err := s.spilling.Wait(); err != nil {
		return explain(err)
	}
	s.held, s.spilled = s.spilled.emptied(), s.held
	s.spilling.Go(func() error { return s.spill(0, s.spilled.sorted()) })
	return nil
}

// Next returns the least item that is left, or io.EOF. The item lasts until the next call.
func (s *Sorter) Next() (item []byte, err error) {
	if s.result == nil {
		last := s.held.sorted()
		if err = s.spilling.Wait(); err == nil {
			s.spilled = batch{}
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

// source returns items in order, and then io.EOF. Each lasts until the next call.
type source func() ([]byte, error)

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
