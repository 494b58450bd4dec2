package api

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// model is the API on a map. It knows that one shard numbers its puts consecutively.
type model struct {
	keys    map[string]modelEntry
	version uint64
	nowMs   int64
}

type modelEntry struct {
	value       string
	version     uint64
	expiresAtMs int64
}

func (m *model) advance(nowMs int64) {
	m.nowMs = nowMs
	maps.DeleteFunc(m.keys, func(_ string, e modelEntry) bool { return e.expiresAtMs != 0 && e.expiresAtMs <= nowMs })
}

// batch returns what describeBatch should say of the server's reply.
func (m *model) batch(writes []*kaisov1.Write) (description string) {
	next := model{maps.Clone(m.keys), m.version, m.nowMs}
	for i, write := range writes {
		version, counter, failure := next.write(write)
		if failure != "" {
			return fmt.Sprint("ERROR_CODE_", failure, " ", i)
		}
		description += fmt.Sprintln(version, counter)
	}
	*m = next
	return description
}

func describeBatch(reply *kaisov1.Reply) (description string) {
	if e := reply.GetError(); e != nil {
		return fmt.Sprint(e.Code, " ", e.GetBatchIndex())
	}
	for _, result := range reply.GetBatch().GetResults() {
		description += fmt.Sprintln(result.Version, result.Counter)
	}
	return description
}

func (m *model) write(write *kaisov1.Write) (version uint64, counter int64, failure string) {
	step := shard.StepOf(write)
	key := string(step.GetKey())
	entry, present := m.keys[key]
	switch c := step.GetCondition().GetKind().(type) {
	case *kaisov1.Condition_Exists:
		if c.Exists != present {
			return 0, 0, "CONDITION_FAILED"
		}
	case *kaisov1.Condition_Version:
		if !present || c.Version != entry.version {
			return 0, 0, "CONDITION_FAILED"
		}
	}
	var expiry *kaisov1.Expiry
	switch request := step.(type) {
	case *kaisov1.DeleteRequest:
		delete(m.keys, key)
		return 0, 0, ""
	case *kaisov1.PutRequest:
		entry.value, expiry = string(request.Value), request.Expiry
	case *kaisov1.TouchRequest:
		if expiry = request.Expiry; !present {
			return 0, 0, ""
		}
	case *kaisov1.IncrementRequest:
		old, err := strconv.ParseInt(entry.value, 10, 64)
		if present && err != nil {
			return 0, 0, "NOT_A_COUNTER"
		}
		counter = old + request.Delta
		if entry.value, expiry = fmt.Sprint(counter), request.Expiry; expiry == nil {
			expiry = keep
		}
	}
	if expiry.GetTtl() != nil {
		entry.expiresAtMs = m.nowMs + expiry.GetTtl().AsDuration().Milliseconds()
	} else if !expiry.GetKeep() {
		entry.expiresAtMs = 0
	}
	m.version++
	entry.version, m.keys[key] = m.version, modelEntry{entry.value, m.version, entry.expiresAtMs}
	return entry.version, counter, ""
}

func modelEntryOf(entry *kaisov1.Entry) modelEntry {
	return modelEntry{string(entry.GetValue()), entry.GetVersion(), entry.GetExpiresAt().AsTime().UnixMilli()}
}

var modelKeys = rapid.SampledFrom([]string{"g/", "g/\x00", "g/a", "g/aa", "g/b", "g/\xff"})

func (m *model) drawWrite(t *rapid.T) *kaisov1.Write {
	key := modelKeys.Draw(t, "key")
	condition := rapid.SampledFrom([]*kaisov1.Condition{
		nil, nil, nil, nil, exists(true), exists(false), atVersion(m.keys[key].version)}).Draw(t, "condition")
	expiry := rapid.SampledFrom([]*kaisov1.Expiry{nil, keep, never, ttl(time.Second), ttl(3 * time.Second)}).Draw(t, "expiry")
	value := []byte(rapid.SampledFrom([]string{"", "7", "-1"}).Draw(t, "value"))
	return rapid.SampledFrom([]*kaisov1.Write{
		{Kind: &kaisov1.Write_Put{Put: &kaisov1.PutRequest{Key: []byte(key), Value: value, Condition: condition, Expiry: expiry}}},
		{Kind: &kaisov1.Write_Increment{Increment: &kaisov1.IncrementRequest{Key: []byte(key), Delta: 3, Condition: condition, Expiry: expiry}}},
		{Kind: &kaisov1.Write_Touch{Touch: &kaisov1.TouchRequest{Key: []byte(key), Condition: condition, Expiry: expiry}}},
		{Kind: &kaisov1.Write_Delete{Delete: &kaisov1.DeleteRequest{Key: []byte(key), Condition: condition}}},
	}).Draw(t, "write")
}

// TestAgainstAMap prints its seed when it fails; -rapid.seed repeats the run.
func TestAgainstAMap(t *testing.T) {
	t.Parallel()
	inMemory := must(os.MkdirTemp("/dev/shm", "kaiso-test-")) // Or it would wait for thousands of syncs.
	t.Cleanup(func() { os.RemoveAll(inMemory) })
	r := newRig(t, func(r *rig) { r.storage.Tiers[0].Devices[0].Path = inMemory })
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		if runs++; runs%25 == 0 {
			r.restart()
		}
		m := &model{keys: map[string]modelEntry{}, version: r.put("", "k", "", nil), nowMs: r.clockMs.Load()}
		must(r.DeleteRange(r.ctx, &kaisov1.DeleteRangeRequest{AllKeys: true}))
		check := func(got, want any) {
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		var sequence uint64
		t.Repeat(map[string]func(*rapid.T){
			// This agent queues a pack's writes in order, and most then share one commit.
			"write": func(t *rapid.T) {
				var calls []*kaisov1.Call
				var want []string
				for range rapid.IntRange(1, 6).Draw(t, "calls") {
					if rapid.IntRange(0, 9).Draw(t, "delete range") == 9 {
						start := modelKeys.Draw(t, "start")
						maps.DeleteFunc(m.keys, func(key string, _ modelEntry) bool { return key >= start })
						calls, want = append(calls, &kaisov1.Call{Request: &kaisov1.Call_DeleteRange{
							DeleteRange: &kaisov1.DeleteRangeRequest{Range: between(start, "", "")}}}), append(want, "")
					}
					sequence++
					batch := &kaisov1.BatchRequest{WriteId: writeID(runs, sequence, sequence),
						Writes: rapid.SliceOfN(rapid.Custom(m.drawWrite), 1, 3).Draw(t, "writes")}
					call, result := &kaisov1.Call{Request: &kaisov1.Call_Batch{Batch: batch}}, m.batch(batch.Writes)
					for range rapid.IntRange(1, 2).Draw(t, "attempts") {
						calls, want = append(calls, call), append(want, result)
					}
				}
				for i, reply := range r.pack(calls...) {
					check(describeBatch(reply), want[i])
				}
			},
			"wait": func(*rapid.T) {
				r.advance(time.Second)
				m.advance(r.clockMs.Load())
			},
			"get": func(t *rapid.T) {
				key := modelKeys.Draw(t, "key")
				check(modelEntryOf(r.pack(getCall(key))[0].GetGet().Entry), m.keys[key])
			},
			"scan": func(t *rapid.T) {
				request := &kaisov1.ScanRequest{Reverse: rapid.Bool().Draw(t, "reverse"),
					Limit: rapid.Uint32Range(0, 3).Draw(t, "limit"), PageBytes: rapid.Uint32Range(0, 9).Draw(t, "bytes")}
				entries, _ := r.scanAll(request)
				if request.Reverse {
					slices.Reverse(entries)
				}
				got := map[string]modelEntry{}
				for _, entry := range entries {
					got[string(entry.Key)] = modelEntryOf(entry)
				}
				check(got, m.keys)
				sorted := slices.IsSortedFunc(entries, func(a, b *kaisov1.Entry) int { return bytes.Compare(a.Key, b.Key) })
				check([]any{sorted, len(entries)}, []any{true, len(m.keys)})
			},
		})
	})
}
