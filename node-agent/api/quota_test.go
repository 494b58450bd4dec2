package api

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (r *rig) setQuota(quota *kaisov1.Quota) {
	assignment := r.assignment()
	assignment.Keyspaces[0].Quota = quota
	r.ok(r.shards.Assign(assignment))
}

func TestEveryCallCountsAgainstTheRates(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	large := make([]byte, 1<<20)
	r.put("", "k", string(large), nil)
	get := func() error { return errorOf(r.Get(r.ctx, &kaisov1.GetRequest{Key: k})) }
	multiGet := func(keys int) error {
		return errorOf(r.MultiGet(r.ctx, &kaisov1.MultiGetRequest{Keys: slices.Repeat([][]byte{[]byte("none")}, keys)}))
	}
	others := []func() error{
		get,
		func() error { return multiGet(1) },
		func() error { return errorOf(r.Scan(r.ctx, &kaisov1.ScanRequest{})) },
		func() error { return errorOf(r.count(nil)) },
		func() error { return errorOf(r.DeleteRange(r.ctx, &kaisov1.DeleteRangeRequest{AllKeys: true})) },
		func() error { return apierror.ToStatus(r.pack(getCall("k"))[0].GetError()) },
	}
	calls, bytes := &kaisov1.Quota{CallsPerSecond: 1}, &kaisov1.Quota{BytesPerSecond: 1024}
	// Each leaves a debt of a quarter of an hour.
	for _, spender := range []struct {
		quota *kaisov1.Quota
		spend func() error
	}{
		{calls, func() error { return multiGet(1000) }},
		{calls, func() error { return errorOf(r.batch(slices.Repeat([]*kaisov1.Write{putStep("b", nil)}, 1000)...)) }},
		{bytes, get},
		{bytes, func() error { r.pack(getCall("k")); return nil }},
		{bytes, func() error { return errorOf(r.MultiGet(r.ctx, &kaisov1.MultiGetRequest{Keys: [][]byte{k}})) }},
		{bytes, others[2]},
		{bytes, func() error { return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: k, Value: large})) }},
	} {
		r.setQuota(spender.quota)
		r.ok(spender.spend())
		r.eventually("a reply that is sent to be charged too", func() bool { return r.usage().ReadMemory == 0 })
		r.setQuota(spender.quota) // A new assignment forgives nothing.
		for _, call := range others {
			e := r.refused("OVERLOADED", call())
			r.equal(e.Limit, map[*kaisov1.Quota]string{calls: "quota_calls_per_second", bytes: "quota_bytes_per_second"}[spender.quota])
			r.contains(e.Message, "keyspace default", "100%")
		}
		r.put("fleeting", "k", "another tenant", nil)
		r.setQuota(nil)
		r.ok(get())
	}
}

func TestReadsThatWereAdmittedTogetherStopAtTheDebt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("", "k", strings.Repeat("v", 1<<20), nil)
	long := &kaisov1.Call{Request: &kaisov1.Call_MultiGet{MultiGet: &kaisov1.MultiGetRequest{Keys: slices.Repeat([][]byte{make([]byte, 8<<10)}, 9)}}}
	scan := &kaisov1.Call{Request: &kaisov1.Call_Scan{Scan: &kaisov1.ScanRequest{}}}
	for _, call := range []*kaisov1.Call{getCall("k"), scan, long, getCall(strings.Repeat("k", 8<<10))} {
		r.setQuota(nil)
		r.setQuota(&kaisov1.Quota{BytesPerSecond: 1024})
		served := slices.DeleteFunc(r.pack(slices.Repeat([]*kaisov1.Call{call}, 40)...), func(reply *kaisov1.Reply) bool {
			return reply.GetError().GetLimit() == "quota_bytes_per_second"
		})
		if len(served) < 1 || len(served) > 2 {
			t.Errorf("%d calls of %T passed", len(served), call.Request)
		}
	}
}

func TestAReplyWithNoRoomCostsNoQuota(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("", "k", strings.Repeat("v", 1<<20), nil)
	r.bounds.MessageMemory = 0
	r.restart()
	r.setQuota(&kaisov1.Quota{BytesPerSecond: 1024})
	for range 2 {
		r.equal(r.refused("OVERLOADED", errorOf(r.Get(r.ctx, &kaisov1.GetRequest{Key: k}))).Limit, "node_message_memory")
	}
}

func TestANodeHasTheShareOfARateThatItLeads(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	assignment := r.assignment()
	split, remote := assignment.Keyspaces[1], assignment.Keyspaces[3].Shards[0]
	// A fourth shard, on the other node.
	remote.Shard.KeyspaceId, remote.Shard.Start, split.Shards[2].Shard.End = split.Routes.Id, []byte("x"), []byte("x")
	split.Shards, split.Quota, assignment.Keyspaces = append(split.Shards, remote), &kaisov1.Quota{CallsPerSecond: 1}, assignment.Keyspaces[:3]
	r.ok(r.shards.Assign(assignment))
	r.eventually("a refusal that names the share", func() bool {
		_, err := r.Get(r.ctx, &kaisov1.GetRequest{Keyspace: "split", Key: k})
		return err != nil && strings.Contains(err.Error(), "this node has 75%")
	})
}

func TestAFullKeyspaceReadsAndDeletesUntilItHasRoomAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.setQuota(&kaisov1.Quota{StoredBytes: 1 << 20})
	value := make([]byte, 16<<10)
	_, _ = rand.Read(value)
	put := func(key string) error {
		return errorOf(r.Put(r.ctx, &kaisov1.PutRequest{Key: []byte(key), Value: value}))
	}
	var writes []*kaisov1.Write
	for i := range 200 {
		writes = append(writes, putStep(fmt.Sprint("g/", i), value))
	}
	r.ok(errorOf(r.batch(writes...)))
	for range 2 {
		r.eventually("a refusal", func() bool { return errorOf(r.count(nil)) != nil })
		e := r.refused("NO_SPACE", put("more"))
		r.equal([]any{e.Limit, e.Retry}, "[quota_stored_bytes RETRY_NEVER]")
		r.contains(e.Message, "keyspace default", "1MiB")
		r.equal(len(r.value("g/0")), len(value))
		r.ok(errorOf(r.Delete(r.ctx, &kaisov1.DeleteRequest{Key: k})))
		r.put("fleeting", "k", "another tenant", nil)
		r.restart()
	}
	r.eventually("a refusal", func() bool { return errorOf(r.count(nil)) != nil })
	r.ok(errorOf(r.DeleteRange(r.ctx, &kaisov1.DeleteRangeRequest{Range: &kaisov1.KeyRange{Prefix: []byte("g/")}})))
	r.eventually("room", func() bool { return put("more") == nil })
}
