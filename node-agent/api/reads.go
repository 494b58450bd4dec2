package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/quota"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var lookups = sync.Pool{New: func() any { return new(shard.Lookup) }}

func takeLookup() *shard.Lookup {
	lookup := lookups.Get().(*shard.Lookup)
	lookup.Reset()
	return lookup
}

// plannedRead is a checked call that may block on a device.
type plannedRead struct {
	class readClass
	meter *quota.Meter
	// keyBytes is what a MultiGet was admitted with.
	keyBytes int
	// await, unless nil, waits until the replicas may be read. It holds none of the node's slots.
	await func(context.Context) *kaisov1.Error
	run   func(context.Context) *kaisov1.Reply
}

func (s *service) read(ctx context.Context, r plannedRead) *kaisov1.Reply {
	if r.await != nil {
		traced := tracedIn(ctx)
		began := traced.now()
		refusal := r.await(ctx)
		if traced.waited(began); refusal != nil {
			return shard.Failure(refusal)
		}
	}
	client := admission.ClientOf(ctx)
	gate := s.gate(r.class, client)
	if refusal := gate.enter(ctx); refusal != nil {
		return shard.Failure(refusal)
	}
	defer gate.leave()
	if refusal := r.meter.Recheck(r.keyBytes); refusal != nil {
		return shard.Failure(refusal)
	}
	return r.account(client, r.run(ctx))
}

// account charges a reply to its keyspace, and replaces one that the client has no room for.
func (r plannedRead) account(client *admission.Client, reply *kaisov1.Reply) *kaisov1.Reply {
	size := proto.Size(reply)
	if !client.Messages.Affords(size, r.class.priority(client)) {
		return shard.Failure(client.MessagesFull())
	}
	r.meter.Charge(size)
	return reply
}

// planRead checks a MultiGet or a Scan.
func (s *service) planRead(call *kaisov1.Call, priority admission.Priority) (plannedRead, *kaisov1.Error) {
	if request := call.GetMultiGet(); request != nil {
		return s.planMultiGet(request, priority)
	}
	return s.planScan(call.GetScan(), priority)
}

// source is where a get reads, and whose quota it uses.
type source struct {
	shard *replica.Replica
	meter *quota.Meter
}

// routeGet checks a request, turns its key into a routing key and finds its shard.
func (s *service) routeGet(request *kaisov1.GetRequest, priority admission.Priority) (source, *kaisov1.Error) {
	keyspace, refusal := s.shards.Keyspace(request.Keyspace, request.Route)
	if refusal = cmp.Or(refusal, checkKey(request.Key), checkDuration("max_staleness", request.MaxStaleness)); refusal == nil {
		refusal = keyspace.Meter.Admit(1, len(request.Key), priority)
	}
	if refusal != nil {
		return source{}, refusal
	}
	request.Key = routing.Key(keyspace.Routes, request.Key)
	target, refusal := keyspace.ShardOf(request.Key, request.Route)
	return source{target, keyspace.Meter}, refusal
}

// get serves a unary Get. The packed stream reads many keys at once instead.
func (s *service) get(ctx context.Context, request *kaisov1.GetRequest) *kaisov1.Reply {
	client := admission.ClientOf(ctx)
	from, refusal := s.routeGet(request, client.Priority)
	target, traced := from.shard, tracedIn(ctx)
	if refusal == nil {
		began := traced.now()
		refusal = target.AwaitReadable(ctx, request.MaxStaleness.AsDuration())
		traced.waited(began)
	}
	if refusal != nil {
		return shard.Failure(refusal)
	}
	lookup := takeLookup()
	defer lookups.Put(lookup)
	lookup.Add(request.Key)
	began := traced.now()
	reply := func() *kaisov1.Reply {
		traced.lookedUp(began, target, lookup, 0, 1)
		result := keyResult(lookup.Entry(0))
		if result.Error != nil {
			return shard.Failure(result.Error)
		}
		return &kaisov1.Reply{Response: &kaisov1.Reply_Get{Get: &kaisov1.GetResponse{Entry: result.Entry}}}
	}
	r := plannedRead{class: pointRead, meter: from.meter, run: func(ctx context.Context) *kaisov1.Reply {
		target.Get(ctx, lookup, limits.ValueBytes)
		return reply()
	}}
	target.GetNow(lookup, limits.ValueBytes)
	if _, err := lookup.Entry(0); !errors.Is(err, store.ErrWouldBlock) {
		return r.account(client, reply())
	}
	return s.read(ctx, r)
}

// keyResult copies an entry out of its lookup.
func keyResult(entry store.Entry, err error) *kaisov1.KeyResult {
	result := &kaisov1.KeyResult{}
	if err == nil {
		result.Entry, entry.Value = &kaisov1.Entry{}, bytes.Clone(entry.Value)
		shard.Describe(result.Entry, entry)
	} else if !errors.Is(err, store.ErrNotFound) {
		result.Error = shard.ReadError(err)
	}
	return result
}
