package shard

import (
	"bytes"
	"cmp"
	"container/list"
	"fmt"
	"math"
	"slices"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
)

// A client's results of one group of commands share a record. With a record for each, keeping
// sessions cost the engine twice as many writes as the data did.
const (
	recordPrefix      = 'r'
	recordKeyBytes    = 1 + limits.ClientIDBytes + 8
	recordHeaderBytes = 2 * 8
	resultHeaderBytes = 8 + 1 + 4
	// recordResults bounds how many forgotten results one that is still needed can keep stored.
	recordResults = 64
)

// sessionRecords is how a session lies in store.State. Its latest record carries its own fields.
type sessionRecords struct {
	stored  []record // By rising lastSequence.
	unsaved []result
}

type record struct {
	use          uint64
	lastSequence uint64
}

func recordKey(client clientID, use uint64) []byte {
	key := append(make([]byte, 0, recordKeyBytes), recordPrefix)
	return bigEndian.AppendUint64(append(key, client[:]...), use)
}

// note has a result stored by the next save.
func (t *sessions) note(s *session, r result) {
	if len(s.unsaved) == 0 {
		t.unsaved = append(t.unsaved, s)
	}
	if s.unsaved = append(s.unsaved, r); len(s.unsaved) == recordResults {
		t.saveOne(s)
	}
}

func (t *sessions) save() {
	for _, s := range t.unsaved {
		if len(s.unsaved) > 0 {
			t.saveOne(s)
		}
	}
	t.unsaved = slices.Delete(t.unsaved, 0, len(t.unsaved))
}

func (t *sessions) saveOne(s *session) {
	t.deleteRecords(s, max(s.floor, 1)-1)
	saved := record{use: s.use}
	value := make([]byte, 0, recordHeaderBytes+len(s.unsaved)*2*resultHeaderBytes)
	value = bigEndian.AppendUint64(bigEndian.AppendUint64(value, s.floor), uint64(s.horizonMs))
	for _, r := range s.unsaved {
		saved.lastSequence = max(saved.lastSequence, r.sequence)
		value = append(bigEndian.AppendUint64(value, r.sequence), r.kind)
		value = append(bigEndian.AppendUint32(value, uint32(len(r.reply))), r.reply...)
	}
	t.writes.Put(store.State, recordKey(s.client, s.use), value, store.Header{WrittenAtMs: s.usedMs})
	s.insert(saved)
	s.unsaved = slices.Delete(s.unsaved, 0, len(s.unsaved))
}

func (t *sessions) erase(s *session) {
	t.deleteRecords(s, math.MaxUint64)
	s.unsaved = nil
}

// deleteRecords deletes the records that hold no sequence above `through`.
func (t *sessions) deleteRecords(s *session, through uint64) {
	for ; len(s.stored) > 0 && s.stored[0].lastSequence <= through; s.stored = s.stored[1:] {
		t.writes.Delete(store.State, recordKey(s.client, s.stored[0].use))
	}
}

func (s *sessionRecords) insert(r record) {
	at, _ := slices.BinarySearchFunc(s.stored, r, func(a, b record) int { return cmp.Compare(a.lastSequence, b.lastSequence) })
	s.stored = slices.Insert(s.stored, at, r)
}

func (m *machine) loadSessions() error {
	entries, err := readRecords(m.instance)
	if err != nil {
		return fmt.Errorf("read the shard's sessions: %w", err)
	}
	t := &sessions{counters: &m.counters, writes: &m.writes, byClient: map[clientID]*list.Element{}}
	useOf := func(entry store.Entry) uint64 { return bigEndian.Uint64(entry.Key[1+limits.ClientIDBytes:]) }
	slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(useOf(a), useOf(b)) })
	for _, entry := range entries {
		s := t.use(clientID(entry.Key[1:]), int64(bigEndian.Uint64(entry.Value[8:])))
		s.usedMs, s.use, t.uses = entry.WrittenAtMs, useOf(entry), useOf(entry)
		loaded := record{use: s.use}
		for rest := entry.Value[recordHeaderBytes:]; len(rest) > 0; {
			if len(rest) < resultHeaderBytes || len(rest)-resultHeaderBytes < int(bigEndian.Uint32(rest[9:])) {
				return fmt.Errorf("the shard's session record %x is %w", entry.Key, store.ErrCorrupt)
			}
			end := resultHeaderBytes + int(bigEndian.Uint32(rest[9:]))
			r := result{bigEndian.Uint64(rest), rest[8], bytes.Clone(rest[resultHeaderBytes:end])}
			t.add(s, r)
			loaded.lastSequence, rest = max(loaded.lastSequence, r.sequence), rest[end:]
		}
		t.raiseFloor(s, bigEndian.Uint64(entry.Value))
		s.insert(loaded)
	}
	m.sessions = t
	return nil
}

func readRecords(instance *store.Instance) (entries []store.Entry, err error) {
	span := store.Range{Space: store.State, Start: []byte{recordPrefix}, End: []byte{recordPrefix + 1}, MaxEntries: 1024}
	var page store.Page
	for {
		if err := instance.Scan(span, &page); err != nil {
			return nil, err
		}
		for i := range page.Len() {
			entry := page.Entry(i)
			if len(entry.Key) != recordKeyBytes || len(entry.Value) < recordHeaderBytes {
				return nil, fmt.Errorf("record %x is %w", entry.Key, store.ErrCorrupt)
			}
			entry.Key, entry.Value = bytes.Clone(entry.Key), bytes.Clone(entry.Value)
			entries = append(entries, entry)
		}
		if !page.More {
			return entries, nil
		}
		span.Start = routing.After(entries[len(entries)-1].Key)
	}
}
