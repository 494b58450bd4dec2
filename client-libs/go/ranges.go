package kaiso

import (
	"context"
	"errors"
	"iter"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// cursorFormat is the first byte of a cursor. An encoded Resume follows.
const cursorFormat = 1

// Range selects the keys that meet all of its fields. An empty field sets no bound.
type Range struct {
	// Start is inclusive, and End exclusive.
	Start, End []byte
	Prefix     []byte
}

func (r Range) toWire() *kaisov1.KeyRange {
	return &kaisov1.KeyRange{Start: r.Start, End: r.End, Prefix: r.Prefix}
}

func (r Range) check() *Error {
	// One byte more than a key, so that a bound can lie just after the longest key.
	return checkLimit("key_bytes", "a bound of the range has over %d bytes",
		max(len(r.Start), len(r.End), len(r.Prefix))-1, limits.KeyBytes)
}

// ScanOptions changes what a scan returns. The zero value reads the whole range in order.
type ScanOptions struct {
	Reverse  bool
	KeysOnly bool
	// Limit is the most entries to return. Zero means no limit.
	Limit int
	// PageBytes is the size at which a page ends. Zero means 1 MiB; the most is 16 MiB.
	PageBytes int
	// Cursor continues from a Page of the same range and direction.
	Cursor []byte
	// MaxStaleness lets any replica answer that is at most this far behind.
	MaxStaleness time.Duration
	// Part keeps to one of the parts of [Keyspace.Layout].
	Part Part
}

// Page is a consistent snapshot of part of a range.
type Page struct {
	// Entries may be empty although more follow.
	Entries []Entry
	// Cursor is nil after the last page. It holds no state on the server, so it may be stored
	// and used by another process, whatever restarts, splits and moves come between.
	Cursor []byte
}

// Scan iterates over a range, a page at a time. An error is the last thing that it yields.
// If ctx has no deadline, each page gets the client's timeout. A hash keyspace keeps keys in order
// only within a group, and reads all of its keys for a range that reaches over several.
func (k *Keyspace) Scan(ctx context.Context, r Range, options ScanOptions) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for next := options; ; {
			page, err := k.ScanPage(ctx, r, next)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, entry := range page.Entries {
				if !yield(entry, nil) {
					return
				}
			}
			if next.Cursor = page.Cursor; next.Cursor == nil {
				return
			}
			if options.Limit > 0 {
				if next.Limit -= len(page.Entries); next.Limit <= 0 {
					return
				}
			}
		}
	}
}

// ScanPage reads one page of a range, for a scan that must be resumable.
func (k *Keyspace) ScanPage(ctx context.Context, r Range, options ScanOptions) (Page, error) {
	request, at, invalid := scanRequest(r, options)
	if invalid != nil {
		return Page{}, invalid
	}
	var response kaisov1.ScanResponse
	c := k.newCall(k.newBudget(ctx))
	defer c.release()
	c.anyReplica = request.MaxStaleness != nil
	c.prepare(kindScan, request, &response)
	if err := c.run(at); err != nil {
		return Page{}, err
	}
	page := Page{Entries: make([]Entry, len(response.GetEntries()))}
	for i, entry := range response.GetEntries() {
		page.Entries[i], _ = entryOf(entry)
	}
	if resume := response.GetResume(); resume != nil {
		page.Cursor, _ = proto.MarshalOptions{}.MarshalAppend([]byte{cursorFormat}, resume) // It holds no string.
	}
	return page, nil
}

func scanRequest(r Range, options ScanOptions) (*kaisov1.ScanRequest, position, *Error) {
	if e := r.check(); e != nil {
		return nil, position{}, e
	}
	if options.Limit < 0 || options.PageBytes < 0 {
		return nil, position{}, newError(ErrInvalid, "a scan's Limit and PageBytes must not be negative")
	}
	if e := checkLimit("page_bytes", "the page has %d bytes", options.PageBytes, limits.PageBytes); e != nil {
		return nil, position{}, e
	}
	request := &kaisov1.ScanRequest{
		Range: r.toWire(), Reverse: options.Reverse, KeysOnly: options.KeysOnly,
		Limit: uint32(min(options.Limit, math.MaxInt32)), PageBytes: uint32(options.PageBytes),
		MaxStaleness: stalenessOf(MaxStaleness(options.MaxStaleness)),
		RoutingStart: options.Part.Start, RoutingEnd: options.Part.End,
	}
	at := position{keys: request.Range, part: options.Part, reverse: options.Reverse}
	if len(options.Cursor) > 0 {
		var resume kaisov1.Resume
		if options.Cursor[0] != cursorFormat || proto.Unmarshal(options.Cursor[1:], &resume) != nil || len(resume.GetToken()) == 0 {
			return nil, position{}, newError(ErrInvalid, "the cursor is damaged, or comes from a newer client")
		}
		request.ResumeToken, at.keys, at.routingKey = resume.GetToken(), nil, resume.GetRoutingKey()
	}
	return request, at, nil
}

// DeleteRange removes the keys of a range, which must have a bound. It takes one atomic step for
// each shard or, over several groups of a hash keyspace, for each page of keys. If it fails part-way its
// error matches ErrMayHaveApplied, and it can be called again. If ctx has no deadline, each step
// gets the client's timeout.
func (k *Keyspace) DeleteRange(ctx context.Context, r Range) error {
	if len(r.Start)+len(r.End)+len(r.Prefix) == 0 {
		return newError(ErrInvalid, "the range has no bound: use DeleteAll to delete every key")
	}
	if e := r.check(); e != nil {
		return e
	}
	return k.deleteRange(ctx, &kaisov1.DeleteRangeRequest{Range: r.toWire()})
}

// DeleteAll is DeleteRange for the whole keyspace.
func (k *Keyspace) DeleteAll(ctx context.Context) error {
	return k.deleteRange(ctx, &kaisov1.DeleteRangeRequest{AllKeys: true})
}

func (k *Keyspace) deleteRange(ctx context.Context, request *kaisov1.DeleteRangeRequest) error {
	for at := (position{keys: request.Range}); ; {
		var response kaisov1.DeleteRangeResponse
		err := k.write(k.newBudget(ctx), kindDeleteRange, at, request, &response)
		if failure, ok := errors.AsType[*Error](err); ok && request.ResumeToken != nil {
			return failure.withOutcome(true)
		}
		if err != nil || response.GetResume() == nil {
			return err
		}
		request.ResumeToken, at = response.GetResume().GetToken(), position{routingKey: response.GetResume().GetRoutingKey()}
	}
}
