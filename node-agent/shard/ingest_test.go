package shard

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestCoverageHoldsExactlyWhatWasAdded(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 200 {
		var covered coverage
		var added [64]bool
		for range 12 {
			start := random.IntN(55)
			end := start + 1 + random.IntN(8)
			covered = covered.with(routing.Span{Start: []byte{byte(start)}, End: []byte{byte(end)}})
			runs := 0
			for key := range added {
				added[key] = added[key] || key >= start && key < end
				if added[key] != slices.ContainsFunc(covered, func(s routing.Span) bool { return s.Contains([]byte{byte(key)}) }) {
					t.Fatalf("%v is wrong about %d", covered, key)
				}
				if added[key] && (key == 0 || !added[key-1]) {
					runs++
				}
			}
			if runs != len(covered) {
				t.Fatalf("%v is not merged", covered)
			}
		}
	}
}

func chunkCommand(key string, ifAbsent bool) *kaisov1.WriteCommand {
	return &kaisov1.WriteCommand{Call: &kaisov1.Call{Request: &kaisov1.Call_Ingest{Ingest: &kaisov1.IngestRequest{
		LoadId: make([]byte, chunk.LoadIDBytes), Start: []byte(key), IfAbsent: ifAbsent,
		Records: chunk.Append(nil, chunk.Record{RoutingKey: []byte(key), Value: []byte("10")}),
	}}}}
}

func applyAll(t *testing.T, m *machine, commands ...*kaisov1.WriteCommand) (replies []*kaisov1.Reply) {
	s, entry := &Shard{machine: m}, Entry{Position: Position{m.applied.Index + 1, 1}, StampMs: 1, Commands: commands}
	for m.applied != entry.Position {
		some, err := s.Apply(entry)
		check(t, err)
		check(t, s.Store())
		replies = append(replies, some...)
	}
	return replies
}

func TestAChunkKeepsItsPlaceAmongAnEntrysWritesAndIsDurableWithThem(t *testing.T) {
	m := newMachines(t, 1)[0]
	increment := func(key string) *kaisov1.WriteCommand {
		return &kaisov1.WriteCommand{Call: &kaisov1.Call{Request: &kaisov1.Call_Increment{Increment: &kaisov1.IncrementRequest{Key: []byte(key), Delta: 1}}}}
	}
	replies := applyAll(t, m, increment("a"), increment("b"), chunkCommand("a", false), increment("a"), chunkCommand("b", true), increment("b"))
	if a, b := replies[3].GetIncrement().GetValue(), replies[5].GetIncrement().GetValue(); a != 11 || b != 2 {
		t.Errorf("a is %d, and b %d", a, b)
	}
	flushed := store.Reads{Flushed: true}
	flushed.Add(store.State, []byte(countersKey))
	check(t, m.instance.Get(&flushed))
	entry, err := flushed.Result(0)
	check(t, err)
	if _, durable, _ := parseCounters(entry.Value); durable != (progress{applied: Origin, begun: 3}) {
		t.Errorf("the durable state is at %v, and not just after the chunk", durable)
	}
}

func TestALoadsGapsAreBounded(t *testing.T) {
	m := newMachines(t, 1)[0]
	var covered coverage
	for i := range maxLoadSpans {
		covered = append(covered, routing.Span{Start: fmt.Appendf(nil, "%02d", i), End: fmt.Appendf(nil, "%02d-", i)})
	}
	m.saveCoverage(make([]byte, chunk.LoadIDBytes), covered)
	applyAll(t, m)
	if replies := applyAll(t, m, chunkCommand("z", false), chunkCommand("07-", false)); replies[0].GetError().GetLimit() != "load_gaps" || replies[1].GetError() != nil {
		t.Errorf("got %v", replies)
	}
}
