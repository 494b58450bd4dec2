package disksort

import (
	"bytes"
	"container/heap"
	"errors"
	"io"
)

// merger is a source of the items of several others.
type merger struct {
	heads heads
	lent  bool // The least head's item was returned, and must last until the next call.
}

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
			heap.Push(&m.heads, head{item, rest})
		} else if !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	return &m, nil
}

func (m *merger) next() (_ []byte, err error) {
	if m.lent {
		top := &m.heads[0]
		switch top.item, err = top.rest(); {
		case err == nil:
			heap.Fix(&m.heads, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&m.heads)
		default:
			return nil, err
		}
	}
	if m.lent = len(m.heads) > 0; !m.lent {
		return nil, io.EOF
	}
	return m.heads[0].item, nil
}

// heads is a heap of the sources that have an item left.
type heads []head

func (h *heads) Len() int           { return len(*h) }
func (h *heads) Less(i, j int) bool { return bytes.Compare((*h)[i].item, (*h)[j].item) < 0 }
func (h *heads) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *heads) Push(last any)      { *h = append(*h, last.(head)) }

func (h *heads) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
