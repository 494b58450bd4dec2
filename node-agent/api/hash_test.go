package api

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// deleteAll follows a DeleteRange of the hash keyspace to its end, and returns the number of calls.
func (r *rig) deleteAll(span *kaisov1.KeyRange) (calls int) {
	request := &kaisov1.DeleteRangeRequest{Keyspace: "hashed", Range: span, AllKeys: true}
	for {
		reply := r.pack(&kaisov1.Call{Request: &kaisov1.Call_DeleteRange{DeleteRange: request}})[0]
		r.equal(reply.GetError(), nil)
		resume := reply.GetDeleteRange().Resume
		if calls++; resume == nil {
			return calls
		}
		request.ResumeToken = resume.Token
	}
}

func TestEveryCallTakesTheLongestKeyOfAHashKeyspace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	key := []byte("g/" + strings.Repeat("\xff", limits.KeyBytes-2))
	r.put("hashed", string(key), "1", nil)
	r.equal(must(r.Increment(r.ctx, &kaisov1.IncrementRequest{Keyspace: "hashed", Key: key, Delta: 2})).Value, 3)
	r.equal(must(r.Touch(r.ctx, &kaisov1.TouchRequest{Keyspace: "hashed", Key: key})).Found, true)
	r.equal(string(r.entry("hashed", string(key)).Value), "3")
	packed := r.pack(&kaisov1.Call{Request: &kaisov1.Call_Get{Get: &kaisov1.GetRequest{Keyspace: "hashed", Key: key}}})
	r.equal(string(packed[0].GetGet().GetEntry().GetValue()), "3")
	results := must(r.MultiGet(r.ctx, &kaisov1.MultiGetRequest{Keyspace: "hashed", Keys: [][]byte{k, key}})).Results
	r.equal([]any{results[0].Entry == nil, string(results[1].Entry.GetValue())}, "[true 3]")
	r.equal(r.keys(&kaisov1.ScanRequest{Keyspace: "hashed", Range: between(string(key), string(key)+"\x00", ""), Limit: 1}), string(key))
	r.ok(errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Keyspace: "hashed", Key: key})))
	r.equal(r.keys(&kaisov1.ScanRequest{Keyspace: "hashed"}), "")
	r.refused("LIMIT_EXCEEDED", errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Keyspace: "hashed", Key: append(key, 0)})))

	largest := &kaisov1.BatchRequest{Keyspace: "hashed"}
	for i := range limits.BatchBytes / limits.ValueBytes {
		largest.Writes = append(largest.Writes, putStep(fmt.Sprint("g/", i), make([]byte, limits.ValueBytes-3)))
	}
	r.ok(errorOf(r.Batch(r.ctx, largest)))
}

func TestRangesOfAHashKeyspace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	routes := must(kaisov1.NewRouteServiceClient(r.connection).GetRoutes(r.ctx, &kaisov1.GetRoutesRequest{Keyspace: "hashed"})).Keyspace
	all := strings.Fields("a a/ a/1 a/2 a/3 ab b/1 b/2 c c/1 d/1 e/1 f/1 g/1 g/2 \xff/\xff")
	slices.SortFunc(all, func(a, b string) int {
		return bytes.Compare(routing.Key(routes, []byte(a)), routing.Key(routes, []byte(b)))
	})
	bounds := rapid.SampledFrom([]string{"", "", "", "a", "a/", "a/2", "a0", "b/", "g/2", "\xff/"})
	rapid.Check(t, func(t *rapid.T) {
		var puts []*kaisov1.Call
		for _, key := range all {
			puts = append(puts, &kaisov1.Call{Request: &kaisov1.Call_Put{Put: &kaisov1.PutRequest{Keyspace: "hashed", Key: []byte(key)}}})
		}
		r.pack(puts...)
		span := between(bounds.Draw(t, "start"), bounds.Draw(t, "end"), bounds.Draw(t, "prefix"))
		var inside, outside []string
		for _, key := range all {
			if routing.SpanOf(span).Contains([]byte(key)) {
				inside = append(inside, key)
			} else {
				outside = append(outside, key)
			}
		}
		check := func(request *kaisov1.ScanRequest, want []string) {
			if got := r.keys(request); got != strings.Join(want, " ") {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		request := &kaisov1.ScanRequest{Keyspace: "hashed", Range: span, Reverse: rapid.Bool().Draw(t, "reverse"),
			Limit: rapid.Uint32Range(0, 3).Draw(t, "limit"), PageBytes: rapid.Uint32Range(0, 30).Draw(t, "bytes")}
		if page := must(r.Scan(r.ctx, request)); request.Limit > 0 && len(page.Entries) > int(request.Limit) {
			t.Fatalf("a page has %d entries", len(page.Entries))
		}
		if request.Reverse {
			slices.Reverse(inside)
		}
		check(request, inside)
		r.deleteAll(span)
		check(&kaisov1.ScanRequest{Keyspace: "hashed"}, outside)
	})
}

func TestAHashKeyspaceBoundsTheWorkOfACall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for batch := range 3 {
		request := &kaisov1.BatchRequest{Keyspace: "hashed"}
		for i := range siftKeys / 2 {
			request.Writes = append(request.Writes, putStep(fmt.Sprintf("g/%d-%d", batch, i), nil))
		}
		r.ok(errorOf(r.Batch(r.ctx, request)))
	}
	r.put("hashed", "h/1", "", nil)
	scan := func(prefix string, limit uint32) []int {
		entries, pages := r.scanAll(&kaisov1.ScanRequest{Keyspace: "hashed", Range: between("", "", prefix), Limit: limit})
		return []int{len(entries), pages}
	}
	r.equal(scan("h/", 2), "[1 1]") // One group: one shard.
	r.equal(scan("h", 2), "[1 4]")  // Three shards, one of which takes two pages.
	r.equal(r.deleteAll(between("", "", "h/")), 1)
	r.equal(r.deleteAll(between("f", "g/2", "")), 4)
	r.equal(scan("", 0), []int{siftKeys / 2, 3})
	r.equal(r.deleteAll(nil), 3)
	r.equal(scan("", 0), "[0 3]")
}
