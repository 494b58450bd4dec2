package shard

import (
	"bytes"
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A page looks at this many keys at most, and at this many bytes unless it asks for more.
const (
	maxScanKeys  = 10_000
	maxScanBytes = 4 << 20
)

// moment is when a read takes place. It is taken before the read, so that a key expired by
// shardMs cannot have been given a longer life by a write that the read missed.
type moment struct {
	shardMs, clockMs int64
}

func (s *Shard) moment() moment { return moment{s.timeMs.Load(), s.clock.NowMs()} }

// undecided reports whether only the clock has expired an entry. A queued write may yet
// extend it, and a clock may go back, so the read must tick and look again.
func (m moment) undecided(entry store.Entry) bool {
	return expired(entry, m.clockMs) && !expired(entry, m.shardMs)
}

func (s *Shard) catchUp(ctx context.Context, m *moment) error {
	if err := s.clock.Tick(ctx, m.clockMs); err != nil {
		return err
	}
	m.shardMs = m.clockMs
	return nil
}

// Lookup is a list of keys and, after a Get, their entries. The zero value is empty.
type Lookup struct {
	keys   [][]byte
	reads  store.Reads
	shard  *Shard
	moment moment
	after  *kaisov1.ShardDescriptor // As it was once the keys had been read.
	err    error
}

// Add appends a key, which must not change until Reset.
func (l *Lookup) Add(key []byte) {
	l.keys = append(l.keys, key)
	l.reads.Add(store.Data, key)
}

// Reset removes the keys and keeps the memory.
func (l *Lookup) Reset() {
	clear(l.keys)
	l.keys = l.keys[:0]
	l.reads.Reset()
}

// Entry returns a key's entry, which is valid until the lookup is used again. It fails with
// store.ErrNotFound for an absent or expired key, and with store.ErrBusy for one past maxBytes.
func (l *Lookup) Entry(index int) (store.Entry, error) {
	if l.err != nil {
		return store.Entry{}, l.err
	}
	entry, err := l.reads.Result(index)
	switch {
	case !SpanOf(l.after).Contains(l.keys[index]):
		return store.Entry{}, Refusal{moved(l.after)}
	case err != nil:
		return store.Entry{}, l.shard.noteDamage(err)
	case expired(entry, l.moment.shardMs):
		return store.Entry{}, store.ErrNotFound
	case l.moment.undecided(entry):
		return store.Entry{}, store.ErrWouldBlock
	}
	return entry, nil
}

// GetNow is like Get, but waits for neither a slow device nor the shard's writer.
// The keys that would fail with store.ErrWouldBlock.
func (s *Shard) GetNow(l *Lookup, maxBytes int) {
	l.reads.NoWait, l.reads.MaxBytes, l.moment = true, maxBytes, s.moment()
	s.read(l)
}

// read looks at the bounds last, since a split changes them before it deletes the other half.
func (s *Shard) read(l *Lookup) {
	l.err = s.use(func(instance *store.Instance) error { return instance.Get(&l.reads) })
	l.shard, l.after = s, s.Descriptor()
}

// Get reads the keys until their values reach maxBytes.
func (s *Shard) Get(ctx context.Context, l *Lookup, maxBytes int) {
	l.reads.NoWait, l.reads.MaxBytes, l.moment = false, maxBytes, s.moment()
	s.read(l)
	for i := 0; l.err == nil && i < l.reads.Len(); i++ {
		if entry, err := l.reads.Result(i); err == nil && l.moment.undecided(entry) {
			if l.err = s.catchUp(ctx, &l.moment); l.err == nil {
				s.read(l)
			}
			return
		}
	}
}

// Query says what a Scan reads.
type Query struct {
	Span     routing.Span
	Reverse  bool
	KeysOnly bool
	Limit    int // 0 leaves it to Bytes.
	Bytes    int // The page ends with the entry that reaches it.
}

var pages = sync.Pool{New: func() any { return new(store.Page) }}

// Scan reads one page from one snapshot. If the span goes on past the page, next is the
// start of what is left or, in reverse, its end.
func (s *Shard) Scan(ctx context.Context, q Query) (entries []*kaisov1.Entry, next []byte, err error) {
	if q.Limit == 0 || q.Limit > maxScanKeys {
		q.Limit = maxScanKeys
	}
	page := pages.Get().(*store.Page)
	defer pages.Put(page)
	now := s.moment()
	effort := store.Range{Start: q.Span.Start, End: q.Span.End, Reverse: q.Reverse, NoValues: q.KeysOnly,
		MaxEntries: q.Limit, MaxBytes: q.Bytes}
	for {
		if err := s.use(func(instance *store.Instance) error { return instance.Scan(effort, page) }); err != nil {
			return nil, nil, err
		}
		if after := s.Descriptor(); !covers(SpanOf(after), q.Span) {
			return nil, nil, Refusal{moved(after)}
		}
		c := q.cut(page, now)
		if c.undecided {
			if err := s.catchUp(ctx, &now); err != nil {
				return nil, nil, err
			}
			continue
		}
		// Expired keys took the place of live ones. Look further, so that a small page does
		// not cost its client a call for every few of them.
		moreKeys, moreBytes := min(8*effort.MaxEntries, maxScanKeys), max(q.Bytes, maxScanBytes)
		if !c.full && page.More && (moreKeys > effort.MaxEntries || moreBytes > effort.MaxBytes) {
			effort.MaxEntries, effort.MaxBytes = moreKeys, moreBytes
			continue
		}
		if c.seen < page.Len() || page.More {
			if last := page.Entry(c.seen - 1).Key; q.Reverse {
				next = bytes.Clone(last)
			} else {
				next = routing.After(last)
			}
		}
		return c.copyEntries(page, now), next, nil
	}
}

// cut is the start of a store's page that makes a page of the API.
type cut struct {
	seen, live, bytes int
	full, undecided   bool
}

func (q Query) cut(page *store.Page, now moment) (c cut) {
	for ; c.seen < page.Len() && !c.full && !c.undecided; c.seen++ {
		entry := page.Entry(c.seen)
		c.undecided = now.undecided(entry)
		if !expired(entry, now.shardMs) {
			c.live++
			c.bytes += len(entry.Key) + len(entry.Value)
			c.full = c.live == q.Limit || c.bytes >= q.Bytes
		}
	}
	return c
}

func (c cut) copyEntries(page *store.Page, now moment) []*kaisov1.Entry {
	entries, messages, arena := make([]*kaisov1.Entry, 0, c.live), make([]kaisov1.Entry, c.live), make([]byte, 0, c.bytes)
	keep := func(b []byte) []byte {
		arena = append(arena, b...)
		return arena[len(arena)-len(b) : len(arena) : len(arena)]
	}
	for i := range c.seen {
		if entry := page.Entry(i); !expired(entry, now.shardMs) {
			message := &messages[len(entries)]
			entry.Key, entry.Value = keep(entry.Key), keep(entry.Value)
			Describe(message, entry)
			entries = append(entries, message)
		}
	}
	return entries
}

// Describe sets a message to an entry, whose bytes it shares.
func Describe(message *kaisov1.Entry, entry store.Entry) {
	message.Key, message.Value, message.Version, message.ExpiresAt = entry.Key, entry.Value, entry.Version, nil
	if entry.ExpiresAtMs != 0 {
		message.ExpiresAt = timestamppb.New(time.UnixMilli(entry.ExpiresAtMs))
	}
}

// TierRead returns the position of the slowest tier that was read for the keys in [from, to), or -1 if none was.
func (l *Lookup) TierRead(from, to int) int {
	slowest := -1
	for i := from; i < to && l.err == nil; i++ {
		slowest = max(slowest, l.reads.TierRead(i))
	}
	return slowest
}
