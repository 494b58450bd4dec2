package api

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func packed(records ...chunk.Record) (packed []byte) {
	for _, record := range records {
		packed = chunk.Append(packed, record)
	}
	return packed
}

// chunkOf is for the keyspace "default". Each key's value is the load's name.
func chunkOf(load, start string, keys ...string) *kaisov1.IngestRequest {
	request := &kaisov1.IngestRequest{KeyspaceId: 1, LoadId: fmt.Appendf(nil, "%16s", load), Start: []byte(start)}
	for _, key := range keys {
		request.Records = chunk.Append(request.Records, chunk.Record{RoutingKey: []byte(key), Value: []byte(load)})
	}
	return request
}

func (r *rig) ingest(request *kaisov1.IngestRequest) *kaisov1.IngestResponse {
	r.Helper()
	response, err := r.Ingest(r.ctx, request)
	r.ok(err)
	return response
}

func (r *rig) values(keys ...string) (values []string) {
	r.Helper()
	for _, key := range keys {
		values = append(values, r.value(key))
	}
	return values
}

func TestAResentChunkOverwritesNoLaterWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	before := r.put("", "b", "old", nil)
	r.ingest(chunkOf("one", "d\x00", "e", "f"))
	r.ingest(chunkOf("one", "", "a", "b"))
	loaded := r.entry("", "b").Version
	if after := r.put("", "a", "later", nil); loaded <= before || after <= loaded {
		t.Errorf("the versions are %d, %d and %d", before, loaded, after)
	}
	r.ok(errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Key: []byte("e")})))
	r.restart()
	r.advance(29 * 24 * time.Hour)
	r.equal(r.ingest(chunkOf("one", "", "a", "b", "c", "d", "e", "f", "g")).Taken, 7)
	r.equal(r.values("a", "b", "c", "d", "e", "f", "g"), []string{"later", "one", "one", "one", absent, "one", "one"})
	r.equal(r.entry("", "b").Version, loaded)

	r.ingest(chunkOf("two", "", "a"))
	r.advance(31 * 24 * time.Hour)
	r.ingest(chunkOf("one", "", "e"))
	r.equal(r.values("a", "e"), []string{"two", "one"})
}

func TestAShardTakesItsPartOfAChunk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request := chunkOf("one", "", "a", "g", "h", "z")
	request.Keyspace, request.KeyspaceId = "split", 2
	r.equal(r.pack(&kaisov1.Call{Request: &kaisov1.Call_Ingest{Ingest: request}})[0].GetIngest().GetTaken(), 2)
	r.equal(r.keys(&kaisov1.ScanRequest{Keyspace: "split"}), "a g")
}

func TestAChunksExpiries(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	soon, request := r.now().Add(time.Minute), chunkOf("one", "")
	request.Keyspace, request.KeyspaceId, request.Records = "fleeting", 3, packed(
		chunk.Record{RoutingKey: []byte("at"), Expiry: chunk.ExpiryOf(&soon)}, chunk.Record{RoutingKey: []byte("default")},
		chunk.Record{RoutingKey: []byte("never"), Expiry: chunk.Never}, chunk.Record{RoutingKey: []byte("past"), Expiry: chunk.ExpiryOf(new(time.Unix(-5, 0)))})
	r.ingest(request)
	r.equal(r.keys(&kaisov1.ScanRequest{Keyspace: "fleeting"}), "at default never")
	r.equal(r.entry("fleeting", "at").ExpiresAt.AsTime(), soon.UTC())
	r.equal(r.entry("fleeting", "default").ExpiresAt.AsTime(), r.now().Add(time.Hour).UTC())
	r.equal(r.entry("fleeting", "never").ExpiresAt == nil, true)
}

func TestAChunkThatKeepsPresentKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("", "a", "live", nil)
	r.put("", "b", "expired", ttl(time.Second))
	r.advance(time.Minute)
	request := chunkOf("one", "", "a", "b", "c")
	request.IfAbsent = true
	response := r.ingest(request)
	r.equal([]any{response.Taken, response.Present, response.PresentBytes}, []any{3, 1, 4})
	r.equal(r.values("a", "b", "c"), []string{"live", "one", "one"})
}

func TestKeptVersionsNeverGoBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	restore := func(load, key string, version uint64) error {
		request := chunkOf(load, "")
		request.KeepVersions, request.Records = true, packed(chunk.Record{RoutingKey: []byte(key), Version: version})
		return errorOf(r.Ingest(r.ctx, request))
	}
	r.ok(restore("one", "a", 70))
	r.refused("INVALID_REQUEST", restore("two", "a", 5))
	r.ok(restore("one", "b", 9))
	r.equal([]uint64{r.entry("", "a").Version, r.entry("", "b").Version}, []uint64{70, 9})
	r.ok(errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Key: []byte("a")})))
	r.restart()
	r.contains(r.refused("INVALID_REQUEST", restore("one", "c", 5)).Message, "load into a new keyspace")
	r.equal(r.put("", "b", "v", nil), 71)
}

func TestBadChunksAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var many []string
	for i := range chunk.MaxRecords + 1 {
		many = append(many, fmt.Sprintf("%06d", i))
	}
	with := func(change func(*kaisov1.IngestRequest)) *kaisov1.IngestRequest {
		request := chunkOf("one", "", "a")
		change(request)
		return request
	}
	holding := func(record chunk.Record) *kaisov1.IngestRequest {
		return with(func(q *kaisov1.IngestRequest) { q.Records = packed(record) })
	}
	for want, request := range map[string]*kaisov1.IngestRequest{
		"chunk is empty":               chunkOf("one", ""),
		"record 1 of the chunk: it is": chunkOf("one", "", "a", "a"),
		"record 0 of the chunk: it is": chunkOf("one", "b", "a"),
		"key is empty":                 chunkOf("one", "", ""),
		"the key has 8193":             chunkOf("one", "", strings.Repeat("k", limits.KeyBytes+1)),
		"start has":                    chunkOf("one", strings.Repeat("a", 2*limits.KeyBytes), "b"),
		"limit of 100000 records":      chunkOf("one", "", many...),
		"the value has":                holding(chunk.Record{RoutingKey: k, Value: make([]byte, limits.ValueBytes+1)}),
		"(9 MiB)":                      holding(chunk.Record{RoutingKey: k, Value: make([]byte, chunk.MaxBytes)}),
		"after the year 9999":          holding(chunk.Record{RoutingKey: k, Expiry: lastExpiry + 1}),
		"its version is 1":             holding(chunk.Record{RoutingKey: k, Version: 1}),
		"its version is 0":             with(func(q *kaisov1.IngestRequest) { q.KeepVersions = true }),
		"cut short":                    with(func(q *kaisov1.IngestRequest) { q.Records = q.Records[:5] }),
		"load_id has 0":                with(func(q *kaisov1.IngestRequest) { q.LoadId = nil }),
		"swapped or made again":        with(func(q *kaisov1.IngestRequest) { q.KeyspaceId = 2 }),
		"begin with the hash of its gr": with(func(q *kaisov1.IngestRequest) {
			q.Keyspace, q.KeyspaceId, q.Records = "hashed", 5, chunkOf("", "", "12345678k").Records
		}),
	} {
		r.contains(fmt.Sprint(errorOf(r.Ingest(r.ctx, request))), want)
	}
	r.equal(r.keys(&kaisov1.ScanRequest{}), "")
}

func TestAChunkPaysItsQuotaInInstalments(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	request := chunkOf("one", "")
	for i := range 100 {
		request.Records = chunk.Append(request.Records, chunk.Record{RoutingKey: fmt.Appendf(nil, "%03d", i), Value: make([]byte, instalmentBytes)})
	}
	r.setQuota(&kaisov1.Quota{BytesPerSecond: 4 * instalmentBytes})
	var response *kaisov1.IngestResponse
	for ; response == nil; r.ok(r.ctx.Err()) {
		brief, cancel := context.WithTimeout(r.ctx, time.Second)
		response, _ = r.Ingest(brief, request) // A busy machine may take longer.
		cancel()
	}
	if response.Taken > 10 {
		t.Errorf("%d records passed in half a second", response.Taken)
	}
	r.put("", "other", "is not shut out", nil)

	r.setQuota(&kaisov1.Quota{StoredBytes: 1})
	var err error
	for ; err == nil; time.Sleep(50 * time.Millisecond) {
		_, err = r.Ingest(r.ctx, chunkOf("one", "", "000"))
	}
	r.equal(r.refused("NO_SPACE", err).Limit, "quota_stored_bytes")
}

func TestChunksOfLowPriorityYieldToClients(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.server.service.pacer.turn <- struct{}{} // As if another chunk had it.
	r.ok(errorOf(r.Ingest(low(r.ctx), chunkOf("one", "", "a"))))
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			_, _ = r.Get(ctx, &kaisov1.GetRequest{Key: k}) // They only make the node busy.
		}
	}()
	for limit := ""; limit != "load_pace"; r.ok(r.ctx.Err()) {
		brief, cancel := context.WithTimeout(low(r.ctx), 400*time.Millisecond)
		limit = apierror.FromStatus(errorOf(r.Ingest(brief, chunkOf("one", "", "a")))).GetLimit()
		cancel()
	}
	r.ingest(chunkOf("one", "", "b"))
}

func TestAChunkThatHasWaitedThroughASwapIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.setQuota(&kaisov1.Quota{BytesPerSecond: 1024})
	r.put("", "debt", string(make([]byte, 1<<20)), nil)
	answered := make(chan error)
	go func() { answered <- errorOf(r.Ingest(r.ctx, chunkOf("one", "", "a"))) }()
	time.Sleep(100 * time.Millisecond) // If it comes only after the swap, it is refused all the same.
	assignment := r.assignment()
	assignment.Keyspaces[0].Routes.Name, assignment.Keyspaces[1].Routes.Name = "split", "default"
	assignment.Keyspaces[0].Quota = &kaisov1.Quota{BytesPerSecond: 1 << 30}
	r.ok(r.shards.Assign(assignment))
	if err := <-answered; err == nil || r.entry("split", "a") != nil {
		t.Errorf("the chunk was stored, with the error %v", err)
	}
}

func TestWhatAnAgentDoesAroundASwap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, keyspace := range []string{"default", "split"} {
		r.put(keyspace, "a", keyspace, nil)
		r.put(keyspace, "b", keyspace, nil)
	}
	scan := &kaisov1.ScanRequest{Keyspace: "split", Limit: 1}
	scan.ResumeToken = must(r.Scan(r.ctx, scan)).Resume.Token
	deletion := &kaisov1.DeleteRangeRequest{Keyspace: "split", Range: &kaisov1.KeyRange{Start: []byte("c")}}
	deletion.ResumeToken = must(r.DeleteRange(r.ctx, deletion)).Resume.Token
	byOldRoute := &kaisov1.GetRequest{Keyspace: "split", Key: k, Route: &kaisov1.Route{KeyspaceId: 2}}

	assignment := r.assignment()
	first, second := assignment.Keyspaces[0], assignment.Keyspaces[1]
	first.Paused, second.Paused = true, true
	r.ok(r.shards.Assign(assignment))
	r.restart()
	r.contains(r.refused("UNAVAILABLE", errorOf(r.Get(r.ctx, byOldRoute))).Message, "being swapped")

	assignment = r.assignment()
	first, second = assignment.Keyspaces[0], assignment.Keyspaces[1]
	first.Routes.Name, first.LastSwap = "split", &kaisov1.LastSwap{NameId: 2, At: timestamppb.New(r.now())}
	second.Routes.Name, second.LastSwap = "default", &kaisov1.LastSwap{NameId: 1, At: timestamppb.New(r.now())}
	r.ok(r.shards.Assign(assignment))
	r.refused("WRONG_SHARD", errorOf(r.Get(r.ctx, byOldRoute)))
	rest := must(r.Scan(r.ctx, scan)).Entries[0]
	r.equal(string(rest.Key)+"="+string(rest.Value), "b=default")
	r.refused("INVALID_REQUEST", errorOf(r.DeleteRange(r.ctx, deletion)))

	r.advance(time.Minute)
	resend := func(sequence uint64, after time.Duration) error {
		id := &kaisov1.WriteId{ClientId: bytes.Repeat([]byte{1}, limits.ClientIDBytes), Sequence: sequence, ResentAfter: durationpb.New(after)}
		return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Keyspace: "split", Key: k, WriteId: id}))
	}
	r.refused("SESSION_EXPIRED", resend(1, 61*time.Second))
	r.ok(resend(2, time.Second))
}

func FuzzChunk(f *testing.F) {
	f.Add(chunkOf("one", "", "a", "b").Records)
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 2, 0, 0, 'k'})
	f.Fuzz(func(t *testing.T, records []byte) {
		request := chunkOf("one", "")
		if request.Records = records; checkIngest(&kaisov1.KeyspaceRoutes{Id: 1}, request) != nil {
			return
		}
		var last []byte
		read := 0
		for end, record := range chunk.All(records) {
			if bytes.Compare(record.RoutingKey, last) <= 0 {
				t.Fatalf("%q passed after %q", record.RoutingKey, last)
			}
			read, last = end, record.RoutingKey
		}
		if read != len(records) {
			t.Fatalf("%d of %d bytes were read", read, len(records))
		}
	})
}
