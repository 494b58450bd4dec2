package raftlog

import (
	"errors"
	"reflect"
	"testing"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/store"
)

func TestAnEntryOfAnUnknownTypeIsDamage(t *testing.T) {
	for stored, want := range map[uint64]error{0: nil, 3: nil, 4: store.ErrCorrupt, 1<<32 + 1: store.ErrCorrupt, 3 << 35: store.ErrCorrupt} {
		var e encoder
		e.put(recordFormat, uint64(kindAppend), 7, 2, 1, 4, 4, 2, 5, 1)
		e.put(2, stored, 0)
		if err := decodeRecord(e.record, func(*change, []slot) {}); !errors.Is(err, want) {
			t.Errorf("the stored type %d gave %v, want %v", stored, err, want)
		}
	}
}

// A record is refused as damaged or newer, or else says the same when it is written again.
func FuzzRecord(f *testing.F) {
	var seed encoder
	seed.add(&change{kind: kindReset, shardID: 7, hard: hardState{2, 1, 4}, base: Position{4, 2}}, nil)
	seed.add(&change{kind: kindAppend, shardID: 7, base: Position{4, 2}, first: 5},
		[]*raftpb.Entry{{Term: new(uint64(2)), Data: []byte("put")}, {Type: raftpb.EntryConfChange.Enum()}})
	f.Add(seed.record)
	f.Add(seed.record[:len(seed.record)-1])
	f.Add([]byte{recordFormat + 1})
	f.Fuzz(func(t *testing.T, record []byte) {
		var again encoder
		read := func(record []byte) (content []any, err error) {
			again = encoder{}
			err = decodeRecord(record, func(c *change, slots []slot) {
				var entries []*raftpb.Entry
				content = append(content, *c)
				for i, s := range slots {
					entry := decodeEntry(c.first+uint64(i), record[s.at:s.end()])
					entries, content = append(entries, entry), append(content, entry.GetTerm(), entry.GetType(), entry.GetData())
				}
				again.add(c, entries)
			})
			return content, err
		}
		content, err := read(record)
		if err != nil {
			if !errors.Is(err, store.ErrCorrupt) && !errors.Is(err, store.ErrInvalid) {
				t.Fatalf("an error of no kind: %v", err)
			}
			return
		}
		if rewritten, err := read(again.record); err != nil || !reflect.DeepEqual(rewritten, content) {
			t.Fatalf("%v became %v, %v", content, rewritten, err)
		}
	})
}
