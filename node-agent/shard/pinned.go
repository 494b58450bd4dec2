package shard

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Pinned is a shard as it was at one moment, for reading all of it. Its reads fill no cache and add no
// heat. Until Close, the shard reclaims no overwritten or expired bytes. It does not hold up the shard's
// own Close, after which it fails. It is for one goroutine at a time.
type Pinned struct {
	Descriptor *kaisov1.ShardDescriptor
	Applied    Position
	TimeMs     int64
	Version    uint64 // The last given to a key.

	shard   *Shard
	view    *store.View
	page    store.Page
	entries []store.Entry
}

// Pin takes all that has been stored. Unless the shard's writer calls it, a write that is
// being stored meanwhile may let compaction drop the keys that it has expired.
func (s *Shard) Pin() (*Pinned, error) { return s.BeginPin()() }

// BeginPin is Pin in two steps, of which only the second reads, so that the shard's writer need not wait.
// finish must be called, once.
func (s *Shard) BeginPin() (finish func() (*Pinned, error)) {
	p := &Pinned{shard: s, Descriptor: &kaisov1.ShardDescriptor{}}
	err := s.use(func(instance *store.Instance) (err error) {
		p.view, err = instance.View()
		return err
	})
	return func() (*Pinned, error) {
		if err != nil {
			return nil, err
		}
		if err := p.readState(); err != nil {
			p.Close()
			return nil, err
		}
		return p, nil
	}
}

func (p *Pinned) readState() error {
	value, err := p.stateAt(descriptorKey)
	if err != nil {
		return err
	}
	if proto.Unmarshal(value, p.Descriptor) != nil {
		return fmt.Errorf("the shard's descriptor is %w", store.ErrCorrupt)
	}
	if value, err = p.stateAt(countersKey); err != nil {
		return err
	}
	counters, progress, err := parseCounters(value)
	p.Applied, p.TimeMs, p.Version = progress.applied, counters.timeMs, counters.version
	return err
}

func (p *Pinned) stateAt(key string) ([]byte, error) {
	if err := p.scan(store.Range{Space: store.State, Start: []byte(key), End: routing.After([]byte(key)), MaxEntries: 1}); err != nil {
		return nil, err
	}
	if p.page.Len() == 0 {
		return nil, fmt.Errorf("the shard's state lacks %q, so it is %w", key, store.ErrCorrupt)
	}
	return p.page.Entry(0).Value, nil
}

func (p *Pinned) scan(r store.Range) error {
	return p.shard.use(func(*store.Instance) error { return p.view.Scan(r, &p.page) })
}

// Page returns the shard's keys from start on that had not expired, up to the one that reaches maxBytes.
// They are valid until the next call, and there may be none. next is nil after the last page.
func (p *Pinned) Page(start []byte, maxBytes int) (entries []store.Entry, next []byte, err error) {
	return p.live(store.Data, SpanOf(p.Descriptor).Intersect(routing.Span{Start: start}), maxBytes)
}

func (p *Pinned) live(space store.Space, span routing.Span, maxBytes int) (entries []store.Entry, next []byte, err error) {
	if err := p.scan(store.Range{Space: space, Start: span.Start, End: span.End, MaxEntries: maxScanKeys, MaxBytes: maxBytes}); err != nil {
		return nil, nil, err
	}
	p.entries = p.entries[:0]
	for i := range p.page.Len() {
		if entry := p.page.Entry(i); !expired(entry, p.TimeMs) {
			p.entries = append(p.entries, entry)
		}
	}
	if p.page.More {
		next = routing.After(p.page.Entry(p.page.Len() - 1).Key)
	}
	return p.entries, next, nil
}

// Close may be called more than once.
func (p *Pinned) Close() {
	_ = p.shard.use(func(*store.Instance) error { // A shard that closes lets go of the view itself.
		p.view.Close()
		return nil
	})
}
