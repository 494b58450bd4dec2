package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/host"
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
	run   func(context.Context) *kaisov1.Reply
}

func (s *service) read(ctx context.Context, r plannedRead) *kaisov1.Reply {
	if refusal := s.gates[r.class].enter(ctx); refusal != nil {
		return shard.Failure(refusal)
	}
	defer s.gates[r.class].leave()
	return r.run(ctx)
}

// planRead checks a MultiGet or a Scan.
func (s *service) planRead(call *kaisov1.Call) (plannedRead, *kaisov1.Error) {
	r := plannedRead{class: bulkRead}
	if request := call.GetMultiGet(); request != nil {
		keyspace, refusal := s.shards.Keyspace(request.Keyspace, request.Route)
		if len(request.Keys) <= shortReadKeys {
			r.class = shortRead
		}
		r.run = func(ctx context.Context) *kaisov1.Reply { return multiGet(ctx, keyspace, request) }
		return r, cmp.Or(refusal, checkMultiGet(request))
	}
	request := call.GetScan()
	keyspace, refusal := s.shards.Keyspace(request.Keyspace, request.Route)
	if refusal = cmp.Or(refusal, checkScan(request)); refusal != nil {
		return r, refusal
	}
	direction := scanForward
	if request.Reverse {
		direction = scanReverse
	}
	c, refusal := newCursor(keyspace, direction, request.Range, request.ResumeToken)
	if c.exact && request.Limit > 0 && request.Limit <= shortReadKeys {
		r.class = shortRead
	}
	r.run = func(ctx context.Context) *kaisov1.Reply {
		response, refusal := scan(ctx, c, request)
		if refusal != nil {
			return shard.Failure(refusal)
		}
		return &kaisov1.Reply{Response: &kaisov1.Reply_Scan{Scan: response}}
	}
	return r, refusal
}

// routeGet checks a request, turns its key into a routing key and finds its shard.
func (s *service) routeGet(request *kaisov1.GetRequest) (*shard.Shard, *kaisov1.Error) {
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
	return s.read(ctx, plannedRead{pointRead, func(ctx context.Context) *kaisov1.Reply {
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

func multiGet(ctx context.Context, keyspace *host.Keyspace, request *kaisov1.MultiGetRequest) *kaisov1.Reply {
	results := make([]*kaisov1.KeyResult, len(request.Keys))
	var targets []*shard.Shard
	positions := map[*shard.Shard][]int{}
	for i, key := range request.Keys {
		request.Keys[i] = routing.Key(keyspace.Routes, key)
		target, refusal := keyspace.ShardOf(request.Keys[i], request.Route)
		if refusal != nil {
			results[i] = &kaisov1.KeyResult{Error: refusal}
			continue
		}
		if positions[target] == nil {
			targets = append(targets, target)
		}
		positions[target] = append(positions[target], i)
	}

	room := limits.BatchBytes
	noRoom := &kaisov1.KeyResult{Error: apierror.Limit("batch_bytes", "the response is full at 32 MiB: ask for this key again")}
	for _, target := range targets {
		lookup := takeLookup()
		for _, i := range positions[target] {
			lookup.Add(request.Keys[i])
		}
		target.Get(ctx, lookup, room+1)
		for at, i := range positions[target] {
			entry, err := lookup.Entry(at)
			if errors.Is(err, store.ErrBusy) || len(entry.Value) > room {
				results[i] = noRoom
				continue
			}
			room -= len(entry.Value)
			results[i] = keyResult(entry, err)
		}
		lookups.Put(lookup)
	}
	return &kaisov1.Reply{Response: &kaisov1.Reply_MultiGet{MultiGet: &kaisov1.MultiGetResponse{Results: results}}}
}
