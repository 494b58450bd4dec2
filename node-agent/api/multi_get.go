package api

import (
	"cmp"
	"context"
	"errors"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/host"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// stepBytes is how much a MultiGet reads before it looks whether there is room for more.
const stepBytes = 4 << 20

var notReadableInTime = shard.ReadError(context.DeadlineExceeded)

var responseFull = &kaisov1.KeyResult{Error: apierror.Limit("batch_bytes", "the response is full at 32 MiB: ask for this key again")}

// multiGet is a MultiGet in progress. A shard's refusal is the result of its own keys alone.
type multiGet struct {
	*kaisov1.MultiGetRequest
	keyspace *host.Keyspace
	results  []*kaisov1.KeyResult
	parts    []*multiGetPart
	bytes    int // Of the values in results.
}

// multiGetPart is the keys of one shard.
type multiGetPart struct {
	target    *replica.Replica
	positions []int
	refusal   *kaisov1.Error
}

func (s *service) planMultiGet(request *kaisov1.MultiGetRequest, priority admission.Priority) (plannedRead, *kaisov1.Error) {
	keyspace, refusal := s.shards.Keyspace(request.Keyspace, request.Route)
	if refusal = cmp.Or(refusal, checkMultiGet(request)); refusal != nil {
		return plannedRead{}, refusal
	}
	m := &multiGet{MultiGetRequest: request, keyspace: keyspace}
	r := plannedRead{class: bulkRead, meter: keyspace.Meter, await: m.await, run: m.run}
	if len(request.Keys) <= shortReadKeys {
		r.class = shortRead
	}
	for _, key := range request.Keys {
		r.keyBytes += len(key)
	}
	return r, keyspace.Meter.Admit(max(len(request.Keys), 1), r.keyBytes, priority)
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
	m.awaitParts(ctx)
	return nil
}

func (m *multiGet) awaitParts(ctx context.Context) {
	type verdict struct {
		part    *multiGetPart
		refusal *kaisov1.Error
	}
	verdicts, awaited := make(chan verdict, len(m.parts)), 0
	for _, part := range m.parts {
		if staleness := m.MaxStaleness.AsDuration(); !part.target.Readable(staleness) {
			awaited, part.refusal = awaited+1, notReadableInTime
			part.target.WhenReadable(staleness, 0, func(refusal *kaisov1.Error) { verdicts <- verdict{part, refusal} })
		}
	}
	for range awaited {
		select {
		case v := <-verdicts:
			v.part.refusal = v.refusal
		case <-ctx.Done():
			return
		}
	}
}

func (m *multiGet) run(ctx context.Context) *kaisov1.Reply {
	client, held := admission.ClientOf(ctx), 0
	defer func() { client.Messages.Give(held) }()
	for _, part := range m.parts {
		for left := part.positions; len(left) > 0; {
			if m.bytes >= held+stepBytes {
				// As one claim, since a second would have to leave as much free as the first holds.
				client.Messages.Give(held)
				if held = 0; !client.Messages.Take(m.bytes, admission.Low) {
					return shard.Failure(client.MessagesFull())
				}
				held = m.bytes
			}
			left = m.step(ctx, part, left)
		}
	}
	return &kaisov1.Reply{Response: &kaisov1.Reply_MultiGet{MultiGet: &kaisov1.MultiGetResponse{Results: m.results}}}
}

// step gives some of a part's keys their results, and returns the positions of the others.
func (m *multiGet) step(ctx context.Context, part *multiGetPart, positions []int) (left []int) {
	if part.refusal != nil {
		for _, i := range positions {
			m.results[i] = &kaisov1.KeyResult{Error: part.refusal}
		}
		return nil
	}
	lookup := takeLookup()
	defer lookups.Put(lookup)
	for _, i := range positions {
		lookup.Add(m.Keys[i])
	}
	room := limits.BatchBytes - m.bytes
	traced := tracedIn(ctx)
	began := traced.now()
	part.target.Get(ctx, lookup, min(room+1, stepBytes))
	traced.lookedUp(began, part.target, lookup, 0, len(positions))
	last := room < stepBytes
	for at, i := range positions {
		switch entry, err := lookup.Entry(at); {
		case errors.Is(err, store.ErrBusy) && !last:
			left = append(left, i)
		case errors.Is(err, store.ErrBusy) || m.bytes+len(entry.Value) > limits.BatchBytes:
			m.results[i], last = responseFull, true
		default:
			m.bytes += len(entry.Value)
			m.results[i] = keyResult(entry, err)
		}
	}
	if len(left) == len(positions) {
		part.refusal = shard.ReadError(store.ErrBusy)
	}
	return left
}
