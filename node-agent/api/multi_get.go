package api

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/host"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// multiGet is a MultiGet in progress. A shard's refusal is the result of its own keys alone.
type multiGet struct {
	*kaisov1.MultiGetRequest
	keyspace *host.Keyspace
	results  []*kaisov1.KeyResult
	parts    []*multiGetPart
}

// multiGetPart is the keys of one shard.
type multiGetPart struct {
	target    *replica.Replica
	positions []int
	refusal   *kaisov1.Error
}

func (s *service) planMultiGet(request *kaisov1.MultiGetRequest) (plannedRead, *kaisov1.Error) {
	keyspace, refusal := s.shards.Keyspace(request.Keyspace, request.Route)
	m := &multiGet{MultiGetRequest: request, keyspace: keyspace}
	r := plannedRead{class: bulkRead, await: m.await, run: m.run}
	if len(request.Keys) <= shortReadKeys {
		r.class = shortRead
	}
	return r, cmp.Or(refusal, checkMultiGet(request))
}

func (m *multiGet) await(ctx context.Context) *kaisov1.Error {
	m.results = make([]*kaisov1.KeyResult, len(m.Keys))
	byTarget := map[*replica.Replica]*multiGetPart{}
	for i, key := range m.Keys {
		m.Keys[i] = routing.Key(m.keyspace.Routes, key)
		target, refusal := m.keyspace.ShardOf(m.Keys[i], m.Route)
		if refusal != nil {
			m.results[i] = &kaisov1.KeyResult{Error: refusal}
			continue
		}
		if byTarget[target] == nil {
			byTarget[target] = &multiGetPart{target: target}
			m.parts = append(m.parts, byTarget[target])
		}
		byTarget[target].positions = append(byTarget[target].positions, i)
	}
	var waiting sync.WaitGroup
	for _, part := range m.parts {
		if staleness := m.MaxStaleness.AsDuration(); !part.target.Readable(staleness) {
			waiting.Go(func() { part.refusal = part.target.AwaitReadable(ctx, staleness) })
		}
	}
	waiting.Wait()
	return nil
}

func (m *multiGet) run(ctx context.Context) *kaisov1.Reply {
	room := limits.BatchBytes
	noRoom := &kaisov1.KeyResult{Error: apierror.Limit("batch_bytes", "the response is full at 32 MiB: ask for this key again")}
	for _, part := range m.parts {
		if part.refusal != nil {
			for _, i := range part.positions {
				m.results[i] = &kaisov1.KeyResult{Error: part.refusal}
			}
			continue
		}
		lookup := takeLookup()
		for _, i := range part.positions {
			lookup.Add(m.Keys[i])
		}
		part.target.Get(ctx, lookup, room+1)
		for at, i := range part.positions {
			entry, err := lookup.Entry(at)
			if errors.Is(err, store.ErrBusy) || len(entry.Value) > room {
				m.results[i] = noRoom
				continue
			}
			room -= len(entry.Value)
			m.results[i] = keyResult(entry, err)
		}
		lookups.Put(lookup)
	}
	return &kaisov1.Reply{Response: &kaisov1.Reply_MultiGet{MultiGet: &kaisov1.MultiGetResponse{Results: m.results}}}
}
