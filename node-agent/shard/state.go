package shard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The shard's state as it lies in store.State. docs/replication.md gives the layout.
const (
	stateFormat   = 1
	countersKey   = "m"
	countersBytes = 1 + 5*8 + 4
	descriptorKey = "d"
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
