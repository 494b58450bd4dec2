package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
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
	// await, unless nil, waits until the replicas may be read. It holds none of the node's slots.
	await func(context.Context) *kaisov1.Error
	run   func(context.Context) *kaisov1.Reply
}

func (s *service) read(ctx context.Context, r plannedRead) *kaisov1.Reply {
	if r.await != nil {
		if refusal := r.await(ctx); refusal != nil {
			return shard.Failure(refusal)
		}
	}
	if refusal := s.gates[r.class].enter(ctx); refusal != nil {
		return shard.Failure(refusal)
	}
	defer s.gates[r.class].leave()
	return r.run(ctx)
}

// planRead checks a MultiGet or a Scan.
func (s *service) planRead(call *kaisov1.Call) (plannedRead, *kaisov1.Error) {
	if request := call.GetMultiGet(); request != nil {
		return s.planMultiGet(request)
	}
	return s.planScan(call.GetScan())
}

// routeGet checks a request, turns its key into a routing key and finds its shard.
func (s *service) routeGet(request *kaisov1.GetRequest) (*replica.Replica, *kaisov1.Error) {
	keyspace, refusal := s.shards.Keyspace(request.Keyspace, request.Route)
	if refusal = cmp.Or(refusal, checkKey(request.Key), checkDuration("max_staleness", request.MaxStaleness)); refusal != nil {
		return nil, refusal
	}
	request.Key = routing.Key(keyspace.Routes, request.Key)
	return keyspace.ShardOf(request.Key, request.Route)
}

// get serves a unary Get. The packed stream reads many keys at once instead.
func (s *service) get(ctx context.Context, request *kaisov1.GetRequest) *kaisov1.Reply {
	target, refusal := s.routeGet(request)
	if refusal == nil {
		refusal = target.AwaitReadable(ctx, request.MaxStaleness.AsDuration())
	}
	if refusal != nil {
		return shard.Failure(refusal)
	}
	lookup := takeLookup()
	defer lookups.Put(lookup)
	lookup.Add(request.Key)
	reply := func() *kaisov1.Reply {
		result := keyResult(lookup.Entry(0))
		if result.Error != nil {
			return shard.Failure(result.Error)
		}
		return &kaisov1.Reply{Response: &kaisov1.Reply_Get{Get: &kaisov1.GetResponse{Entry: result.Entry}}}
	}
	target.GetNow(lookup, limits.ValueBytes)
	if _, err := lookup.Entry(0); !errors.Is(err, store.ErrWouldBlock) {
		return reply()
	}
	return s.read(ctx, plannedRead{class: pointRead, run: func(ctx context.Context) *kaisov1.Reply {
		target.Get(ctx, lookup, limits.ValueBytes)
		return reply()
	}})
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
