package disksort

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"slices"
	"unsafe"
)

// batch holds items end to end, in memory that is used again and that the garbage collector need not scan.
type batch struct {
	bytes  []byte
	places []place
}

// place has its item's first 16 bytes, so that few comparisons wait for the item's memory.
type place struct {
	high, low  uint64
	start, end int
}

func (b *batch) add(item []byte) {
	var first [16]byte
	copy(first[:], item)
	start := len(b.bytes)
	b.bytes = append(b.bytes, item...)
	b.places = append(b.places, place{binary.BigEndian.Uint64(first[:]), binary.BigEndian.Uint64(first[8:]), start, len(b.bytes)})
}

func (b *batch) memoryBytes() int { return len(b.bytes) + len(b.places)*int(unsafe.Sizeof(place{})) }

func (b *batch) emptied() batch { return batch{b.bytes[:0], b.places[:0]} }

func (b *batch) itemAt(p place) []byte { return b.bytes[p.start:p.end:p.end] }

func (b *batch) compare(p, q place) int {
	switch {
	case p.high != q.high:
		return cmp.Compare(p.high, q.high)
	case p.low != q.low:
		return cmp.Compare(p.low, q.low)
	}
	return bytes.Compare(b.itemAt(p), b.itemAt(q))
}

func (b *batch) sorted() source {
	slices.SortFunc(b.places, b.compare)
	left := b.places
	return func() ([]byte, error) {
		if len(left) == 0 {
			return nil, io.EOF
		}
		item := b.itemAt(left[0])
		left = left[1:]
		return item, nil
	}
}
