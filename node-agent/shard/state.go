package shard

import (
	"bytes"
	"cmp"
	"container/list"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The shard's state as it lies in store.State. docs/replication.md gives the layout.
const (
	stateFormat      = 1
	countersKey      = "m"
	countersBytes    = 1 + 5*8 + 4
	descriptorKey    = "d"
	resultPrefix     = 'r'
	resultKeyBytes   = 1 + limits.ClientIDBytes + 8
	resultFieldBytes = 2*8 + 1
)

var bigEndian = binary.BigEndian

func (m *machine) saveCounters() {
	value := append(make([]byte, 0, countersBytes), stateFormat)
	for _, field := range []uint64{m.version, uint64(m.timeMs), uint64(m.forgottenMs), m.applied.Index, m.applied.Term} {
		value = bigEndian.AppendUint64(value, field)
	}
	m.writes.Put(store.State, []byte(countersKey), bigEndian.AppendUint32(value, m.begun), store.Header{})
}

func parseCounters(value []byte) (counters, progress, error) {
	if len(value) > 0 && value[0] > stateFormat {
		return counters{}, progress{}, fmt.Errorf("it has format %d, and this agent reads up to %d: run a newer kaiso-agent",
			value[0], stateFormat)
	}
	if len(value) != countersBytes {
		return counters{}, progress{}, fmt.Errorf("its counters take %d bytes: %w", len(value), store.ErrCorrupt)
	}
	field := func(i int) uint64 { return bigEndian.Uint64(value[1+8*i:]) }
	return counters{version: field(0), timeMs: int64(field(1)), forgottenMs: int64(field(2))},
		progress{applied: Position{field(3), field(4)}, begun: bigEndian.Uint32(value[countersBytes-4:])}, nil
}

// saveDescriptor also deletes the keys that the new range leaves out. Compaction trims their bytes later.
func (m *machine) saveDescriptor(next *kaisov1.ShardDescriptor) {
	if old := m.descriptor; old != nil {
		if !bytes.Equal(old.Start, next.Start) {
			m.writes.DeleteRange(store.Data, old.Start, next.Start)
		}
		if !bytes.Equal(old.End, next.End) {
			m.writes.DeleteRange(store.Data, next.End, old.End)
		}
	}
	m.descriptor = next
	value, _ := proto.Marshal(next) // Its strings came out of a message, so they are UTF-8.
	m.writes.Put(store.State, []byte(descriptorKey), value, store.Header{})
}

func resultKey(client clientID, sequence uint64) []byte {
	key := append(make([]byte, 0, resultKeyBytes), resultPrefix)
	return bigEndian.AppendUint64(append(key, client[:]...), sequence)
}

func saveResult(writes *store.Writes, s *session, r result, use uint64) {
	value := bigEndian.AppendUint64(make([]byte, 0, resultFieldBytes+len(r.reply)), s.floor)
	value = bigEndian.AppendUint64(value, uint64(s.horizonMs))
	value = append(append(value, r.kind), r.reply...)
	writes.Put(store.State, resultKey(s.client, r.sequence), value, store.Header{Version: use, WrittenAtMs: s.usedMs})
}

func loadMachine(instance *store.Instance) (*machine, error) {
	m := &machine{instance: instance, keys: view{instance: instance}, descriptor: &kaisov1.ShardDescriptor{}}
	entry, err := readOne(instance, store.State, []byte(countersKey))
	if err == nil {
		m.counters, m.progress, err = parseCounters(entry.Value)
	}
	if err == nil {
		entry, err = readOne(instance, store.State, []byte(descriptorKey))
	}
	if errors.Is(err, store.ErrNotFound) || (err == nil && proto.Unmarshal(entry.Value, m.descriptor) != nil) {
		err = fmt.Errorf("it is absent or %w", store.ErrCorrupt)
	}
	if err != nil {
		return nil, fmt.Errorf("read the shard's state: %w", err)
	}
	return m, m.loadSessions()
}

func (m *machine) loadSessions() error {
	records, err := readResults(m.instance)
	if err != nil {
		return fmt.Errorf("read the shard's sessions: %w", err)
	}
	t := &sessions{counters: &m.counters, writes: &m.writes, byClient: map[clientID]*list.Element{}}
	slices.SortFunc(records, func(a, b store.Entry) int { return cmp.Compare(a.Version, b.Version) })
	for _, record := range records {
		s := t.use(clientID(record.Key[1:]), int64(bigEndian.Uint64(record.Value[8:])))
		s.floor, s.usedMs, t.uses = bigEndian.Uint64(record.Value), record.WrittenAtMs, record.Version
		sequence := bigEndian.Uint64(record.Key[1+limits.ClientIDBytes:])
		t.add(s, result{sequence, record.Value[resultFieldBytes-1], record.Value[resultFieldBytes:]})
	}
	m.sessions = t
	return nil
}

func readResults(instance *store.Instance) (records []store.Entry, err error) {
	span := store.Range{Space: store.State, Start: []byte{resultPrefix}, End: []byte{resultPrefix + 1}, MaxEntries: 1024}
	var page store.Page
	for {
		if err := instance.Scan(span, &page); err != nil {
			return nil, err
		}
		for i := range page.Len() {
			record := page.Entry(i)
			if len(record.Key) != resultKeyBytes || len(record.Value) < resultFieldBytes {
				return nil, fmt.Errorf("record %x is %w", record.Key, store.ErrCorrupt)
			}
			record.Key, record.Value = bytes.Clone(record.Key), bytes.Clone(record.Value)
			records = append(records, record)
		}
		if !page.More {
			return records, nil
		}
		span.Start = keyAfter(records[len(records)-1].Key)
	}
}
