package raftlog

import (
	"fmt"
	"hash/crc32"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/store"
)

// One read takes in entries that are this near to each other, until it is this long.
const (
	readGapBytes   = 32 << 10
	mappedGapBytes = 512
	readSpanBytes  = 1 << 20
)

// FirstIndex is raft.Storage's. The entry before it has been released.
func (g *Group) FirstIndex() (uint64, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.index.base.Index + 1, nil
}

// LastIndex is raft.Storage's.
func (g *Group) LastIndex() (uint64, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.index.last(), nil
}

// Term is raft.Storage's. It does no I/O.
func (g *Group) Term(i uint64) (uint64, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if i < g.index.base.Index {
		return 0, raft.ErrCompacted
	}
	if i > g.index.last() {
		return 0, raft.ErrUnavailable
	}
	return g.index.term(i), nil
}

// Entries is raft.Storage's. Entries that are not cached come from the device, which may fail it with
// store.ErrCorrupt or store.ErrIO.
func (g *Group) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	entries, missing, err := g.lookUp(lo, hi, maxSize)
	if len(missing) > 0 {
		g.log.reading.RLock()
		defer g.log.reading.RUnlock()
		// Only under that lock do the slots stay true.
		if entries, missing, err = g.lookUp(lo, hi, maxSize); err == nil {
			err = g.read(lo, missing, entries)
		}
	}
	if err != nil {
		return nil, err
	}
	var size uint64
	for i, entry := range entries {
		if size += uint64(proto.Size(entry)); i > 0 && size > maxSize {
			return entries[:i], nil
		}
	}
	return entries, nil
}

// lookUp returns at least the entries that fit maxSize. The first few may be nil, and have slots instead.
func (g *Group) lookUp(lo, hi, maxSize uint64) (entries []*raftpb.Entry, missing []slot, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if lo <= g.index.base.Index {
		return nil, nil, raft.ErrCompacted
	}
	if lo > hi || hi > g.index.last()+1 {
		return nil, nil, raft.ErrUnavailable
	}
	slots := g.index.between(lo, hi)
	var size uint64
	for i, s := range slots {
		// An entry is never smaller as a message than it is here.
		if size += uint64(s.size); i > 0 && size > maxSize {
			slots = slots[:i]
			break
		}
	}
	entries = make([]*raftpb.Entry, len(slots))
	firstCached := g.index.last() + 1 - uint64(len(g.cached))
	if lo >= firstCached {
		copy(entries, g.cached[lo-firstCached:])
		return entries, nil, nil
	}
	missing = slices.Clone(slots[:min(uint64(len(slots)), firstCached-lo)])
	copy(entries[len(missing):], g.cached)
	return entries, missing, nil
}

func (g *Group) read(first uint64, slots []slot, entries []*raftpb.Entry) error {
	if g.log.fileClosed {
		return ErrClosed
	}
	var span []byte
	for len(slots) > 0 {
		gap := address(readGapBytes)
		if g.log.file.IsMapped(slots[0].at.segment()) {
			gap = mappedGapBytes
		}
		near := slots[:nearby(slots, gap)]
		start := near[0].at
		size := int(near[len(near)-1].end() - start)
		span = slices.Grow(span[:0], size)[:size]
		if err := g.log.file.Read(start.segment(), start.offset(), span); err != nil {
			return fmt.Errorf("read entry %d of shard %d: %w", first, g.shardID, err)
		}
		for i, s := range near {
			encoded := span[s.at-start : s.end()-start]
			if crc32.Checksum(encoded, castagnoli) != s.checksum {
				return fmt.Errorf("%w: entry %d of shard %d, at byte %d of segment %d of the commit log, fails its checksum",
					store.ErrCorrupt, first+uint64(i), g.shardID, s.at.offset(), s.at.segment())
			}
			entries[i] = decodeEntry(first+uint64(i), slices.Clone(encoded))
		}
		first, slots, entries = first+uint64(len(near)), slots[len(near):], entries[len(near):]
	}
	return nil
}

// nearby counts the first slots that one read should cover.
func nearby(slots []slot, gap address) int {
	for i := 1; i < len(slots); i++ {
		s, previous := slots[i], slots[i-1]
		if s.at < previous.end() || s.at-previous.end() > gap || s.end()-slots[0].at > readSpanBytes {
			return i
		}
	}
	return len(slots)
}
