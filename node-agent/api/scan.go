package api

import (
	"cmp"
	"context"
	"slices"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A page that picks its keys from among others looks at this many at most, and at this many
// bytes unless it asks for more.
const (
	siftKeys  = 10_000
	siftBytes = 1 << 20
)

const leastPageBytes = 4 << 10

func (s *service) planScan(request *kaisov1.ScanRequest, priority admission.Priority) (plannedRead, *kaisov1.Error) {
	keyspace, refusal := s.shards.Keyspace(request.Keyspace, request.Route)
	if refusal = cmp.Or(refusal, checkScan(request)); refusal == nil {
		refusal = keyspace.Meter.Admit(1, 0, priority)
	}
	if refusal != nil {
		return plannedRead{}, refusal
	}
	direction := scanForward
	if request.Reverse {
		direction = scanReverse
	}
	c, refusal := newCursor(keyspace, direction, request.Range, request.ResumeToken)
	within := routing.Span{Start: request.RoutingStart, End: request.RoutingEnd}
	c.whole, c.left = c.whole.Intersect(within), c.left.Intersect(within)
	r := plannedRead{class: bulkRead, meter: keyspace.Meter, run: func(context.Context) *kaisov1.Reply { return scanReply(&kaisov1.ScanResponse{}) }}
	if c.exact && request.Limit > 0 && request.Limit <= shortReadKeys {
		r.class = shortRead
	}
	if refusal != nil || c.left.Empty() {
		return r, refusal
	}
	route, part, past := c.next()
	target, refusal := keyspace.Shard(route, request.Route)
	r.await = func(ctx context.Context) *kaisov1.Error {
		target.Count(part.Start)
		return target.AwaitReadable(ctx, request.MaxStaleness.AsDuration())
	}
	r.run = func(ctx context.Context) *kaisov1.Reply { return scan(ctx, c, target, part, past, request) }
	return r, refusal
}

func scanReply(response *kaisov1.ScanResponse) *kaisov1.Reply {
	return &kaisov1.Reply{Response: &kaisov1.Reply_Scan{Scan: response}}
}

// scan reads a page of one shard's part of a range, which goes on at past.
func scan(ctx context.Context, c cursor, target *replica.Replica, part routing.Span, past []byte, request *kaisov1.ScanRequest) *kaisov1.Reply {
	// While memory is short, pages are too.
	client := admission.ClientOf(ctx)
	bytes := min(int(cmp.Or(request.PageBytes, limits.DefaultPageBytes)), max(client.Messages.Room(admission.Low)/2, leastPageBytes))
	client.Messages.Force(bytes)
	defer client.Messages.Give(bytes)
	traced := tracedIn(ctx)
	defer traced.scanned(traced.now(), target)
	entries, next, err := c.page(ctx, target, shard.Query{
		Span: part, Reverse: request.Reverse, KeysOnly: request.KeysOnly,
		Limit: int(request.Limit), Bytes: bytes,
	})
	if err != nil {
		return shard.Failure(shard.ReadError(err))
	}
	if next == nil {
		next = past
	}
	for _, entry := range entries {
		entry.Key = routing.UserKey(c.keyspace.Routes, entry.Key)
	}
	return scanReply(&kaisov1.ScanResponse{Entries: entries, Resume: c.resume(next)})
}

// page is like the shard's Scan, but leaves out the keys that the cursor does not select.
func (c cursor) page(ctx context.Context, target *replica.Replica, q shard.Query) (entries []*kaisov1.Entry, next []byte, err error) {
	if c.exact {
		return target.Scan(ctx, q)
	}
	q.Limit = min(cmp.Or(q.Limit, siftKeys), siftKeys)
	for effort := q; ; {
		if entries, next, err = target.Scan(ctx, effort); err != nil {
			return nil, nil, err
		}
		entries = slices.DeleteFunc(entries, func(entry *kaisov1.Entry) bool { return !c.selects(entry.Key) })
		size := 0
		for i, entry := range entries {
			size += len(entry.Key) + len(entry.Value)
			if full := i+1 == q.Limit || size >= q.Bytes; full && i+1 < len(entries) {
				return entries[:i+1], positionPast(entry.Key, q.Reverse), nil
			}
		}
		// Look further unless the page is half full, so that a small page does not cost its client a
		// call for every few keys that are left out. Starting over keeps it to one snapshot.
		moreKeys, moreBytes := min(8*effort.Limit, siftKeys), max(q.Bytes, min(8*effort.Bytes, siftBytes))
		if next == nil || 2*len(entries) >= q.Limit || 2*size >= q.Bytes || (moreKeys == effort.Limit && moreBytes == effort.Bytes) {
			return entries, next, nil
		}
		effort.Limit, effort.Bytes = moreKeys, moreBytes
	}
}

func positionPast(routingKey []byte, reverse bool) []byte {
	if reverse {
		return routingKey
	}
	return routing.After(routingKey)
}
