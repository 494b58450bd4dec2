package shard

import (
	"bytes"
	"errors"
	"slices"

	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
)

// These decide replies, so they belong to stateFormat.
const (
	loadPrefix   = 'l'
	loadTTLMs    = 30 * 24 * 60 * 60 * 1000
	maxLoadSpans = 64
)

// coverage is the routing keys for which a load has had its turn: spans with ends, in order, of
// which no two touch. Unlike a session, it outlasts the client, and both halves of a split can use it.
type coverage []routing.Span

func (c coverage) with(added routing.Span) coverage {
	first := slices.IndexFunc(c, func(s routing.Span) bool { return bytes.Compare(s.End, added.Start) >= 0 })
	if first < 0 {
		return append(c, added)
	}
	last := first
	for ; last < len(c) && bytes.Compare(c[last].Start, added.End) <= 0; last++ {
		if bytes.Compare(c[last].Start, added.Start) < 0 {
			added.Start = c[last].Start
		}
		if bytes.Compare(c[last].End, added.End) > 0 {
			added.End = c[last].End
		}
	}
	return slices.Replace(c, first, last, added)
}

func loadKey(id []byte) []byte { return append([]byte{loadPrefix}, id...) }

// coverageOf takes an expired record for absent, since compaction drops it at no agreed moment.
func (m *machine) coverageOf(loadID []byte) (covered coverage, _ error) {
	entry, err := readOne(m.instance, store.State, loadKey(loadID))
	if errors.Is(err, store.ErrNotFound) || err == nil && expired(entry, m.timeMs) {
		return nil, nil
	}
	for _, span := range chunk.All(entry.Value) {
		covered = append(covered, routing.Span{Start: span.RoutingKey, End: span.Value})
	}
	return covered, err
}

func (m *machine) saveCoverage(loadID []byte, covered coverage) {
	var value []byte
	for _, span := range covered {
		value = chunk.Append(value, chunk.Record{RoutingKey: span.Start, Value: span.End})
	}
	m.writes.Put(store.State, loadKey(loadID), value, store.Header{WrittenAtMs: m.timeMs, ExpiresAtMs: m.timeMs + loadTTLMs})
}
