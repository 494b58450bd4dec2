package kaiso

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// chunkBytes is the size of the tables that a load makes, and of its log entries. It is a little under 4 MiB,
	// so that an entry with its framing still fits a reused log segment or buffer.
	chunkBytes = 3840 << 10
	// recordOverhead is more than a record takes in a chunk beside its routing key and value.
	recordOverhead = 32
)

// The default and the most of [LoadOptions.Parallel].
const (
	DefaultLoadParallel = 4
	MaxLoadParallel     = 16
)

// LoadOptions says how a [Load] stores its records.
type LoadOptions struct {
	// ID names the load. Zero means a new one. Give the same to go on after a crash: for 30 days, shards
	// pass over the keys that it has covered, so a record that comes again overwrites no later write.
	ID [chunk.LoadIDBytes]byte
	// IfAbsent passes over the keys that exist.
	IfAbsent bool
	// KeepVersions stores each record's Version, and implies IfAbsent. The keyspace must have taken no other write.
	KeepVersions bool
	// Parallel is the most chunks in flight, each of about 4 MiB. Zero means 4.
	Parallel int
}

// Record is one key of a [Load].
type Record struct {
	Key, Value []byte
	// Version counts only with KeepVersions.
	Version uint64
	// ExpiresAt is nil for the keyspace's default time to live, and the zero time for never.
	ExpiresAt *time.Time
}

// LoadTotals counts the records that are durable.
type LoadTotals struct {
	// Stored includes those that an earlier attempt stored. The bytes are those of keys and values.
	Stored, StoredBytes uint64
	// Present counts those that were passed over since their key existed.
	Present uint64
	// Leading says how many of the first records are all done. A load that is resumed may leave them out.
	Leading uint64
}

// Load stores sorted records in bulk. Shards write them straight into table files, a chunk at a time;
// the load as a whole is not atomic. One goroutine may use it, and must call Finish.
type Load struct {
	keyspace *Keyspace
	options  LoadOptions
	routes   *kaisov1.KeyspaceRoutes // As at the start.
	// ctx ends at the first failed chunk, which is its cause.
	ctx     context.Context
	senders *errgroup.Group
	spare   chan []byte

	expectedBytes uint64

	open  *loadChunk // Or nil.
	start []byte     // Of the next chunk.
	last  []byte     // The latest routing key.

	mu      sync.Mutex
	totals  LoadTotals
	pending []*loadChunk
}

type loadChunk struct {
	start, packed []byte
	shard         routing.Span
	records       int
	done          bool
}

// NewLoad begins a load, which stays with the keyspace that has the name now. If ctx has no
// deadline, each chunk gets the client's timeout.
func (k *Keyspace) NewLoad(ctx context.Context, options LoadOptions) (*Load, error) {
	if options.Parallel = cmp.Or(options.Parallel, DefaultLoadParallel); options.Parallel < 0 || options.Parallel > MaxLoadParallel {
		return nil, newError(ErrInvalid, "a load's Parallel is %d: give 0 to %d", options.Parallel, MaxLoadParallel)
	}
	if options.ID == [chunk.LoadIDBytes]byte{} {
		_, _ = rand.Read(options.ID[:]) // It never fails.
	}
	// Cached routes may be from before a swap, and any call brings them up to date.
	if _, err := k.Get(ctx, []byte{0}); err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	c := k.newCall(k.newBudget(ctx))
	defer c.release()
	routes, err := c.awaitRoutes()
	if err != nil {
		return nil, err
	}
	l := &Load{keyspace: k, options: options, routes: routes.keyspace, spare: make(chan []byte, options.Parallel+1)}
	l.senders, l.ctx = errgroup.WithContext(ctx)
	l.senders.SetLimit(options.Parallel)
	return l, nil
}

// Expect says about how many bytes of keys and values the whole load has. Nodes then write it straight to a
// tier that can hold it. Call it before Add, or not at all.
func (l *Load) Expect(bytes uint64) { l.expectedBytes = bytes }

// SortKey returns what a key is sorted by, which may be the key itself. That is the order of a scan.
func (l *Load) SortKey(key []byte) []byte { return routing.Key(l.routes, key) }

// KeyOf undoes SortKey.
func (l *Load) KeyOf(sortKey []byte) []byte { return routing.UserKey(l.routes, sortKey) }

// Add copies a record, whose SortKey must be above the last one's. It waits while too many chunks are in flight.
func (l *Load) Add(r Record) error {
	record := chunk.Record{RoutingKey: l.SortKey(r.Key), Value: r.Value, Expiry: chunk.ExpiryOf(r.ExpiresAt)}
	if e := cmp.Or(checkKey(r.Key), checkLimit("value_bytes", "the value has %d bytes", len(r.Value), limits.ValueBytes)); e != nil {
		return e
	}
	if bytes.Compare(record.RoutingKey, l.last) <= 0 {
		return newError(ErrInvalid, "the key %.64q is out of order: a load's SortKeys must rise", r.Key)
	}
	if l.options.KeepVersions {
		record.Version = r.Version
	}
	if c := l.open; c != nil &&
		(len(c.packed)+record.Bytes()+recordOverhead > chunkBytes || c.records == chunk.MaxRecords || !c.shard.Contains(record.RoutingKey)) {
		l.seal()
	}
	if l.open == nil {
		if l.ctx.Err() != nil {
			return context.Cause(l.ctx)
		}
		l.begin(record.RoutingKey)
	}
	l.open.packed, l.last = chunk.Append(l.open.packed, record), append(l.last[:0], record.RoutingKey...)
	l.open.records++
	return nil
}

func (l *Load) begin(first []byte) {
	l.open = &loadChunk{start: l.start}
	if known := l.keyspace.routes.Load(); known != nil {
		l.open.shard = routing.ShardSpan(routing.ShardOf(known.keyspace, first))
	}
	select {
	case l.open.packed = <-l.spare:
	default:
	}
}

func (l *Load) seal() {
	c := l.open
	l.open, l.start = nil, routing.After(l.last)
	l.mu.Lock()
	l.pending = append(l.pending, c)
	l.mu.Unlock()
	l.senders.Go(func() error {
		if err := l.send(c.start, c.packed); err != nil {
			return err
		}
		l.spare <- c.packed[:0]
		l.mu.Lock()
		defer l.mu.Unlock()
		for c.done, c.packed = true, nil; len(l.pending) > 0 && l.pending[0].done; l.pending = l.pending[1:] {
			l.totals.Leading += uint64(l.pending[0].records)
		}
		return nil
	})
}

// send takes several calls if the shard has split, or a quota lets only a part through.
func (l *Load) send(start, packed []byte) error {
	for len(packed) > 0 {
		first, _, _ := chunk.Cut(packed)
		var response kaisov1.IngestResponse
		c := l.keyspace.newCall(l.keyspace.newBudget(l.ctx))
		c.prepare(kindIngest, &kaisov1.IngestRequest{
			KeyspaceId: l.routes.GetId(), LoadId: l.options.ID[:], Start: start, Records: packed,
			IfAbsent: l.options.IfAbsent, KeepVersions: l.options.KeepVersions, ExpectedBytes: l.expectedBytes,
		}, &response)
		err := c.run(position{routingKey: first.RoutingKey})
		c.release()
		if err != nil {
			return err
		}
		if response.Taken == 0 {
			return malformedReply()
		}
		start, packed = l.count(packed, &response)
	}
	return nil
}

// count adds what a shard took to the totals, and returns what it left.
func (l *Load) count(packed []byte, response *kaisov1.IngestResponse) (start, rest []byte) {
	var taken, takenBytes uint64
	var last chunk.Record
	for rest = packed; taken < uint64(response.Taken) && len(rest) > 0; taken++ {
		last, rest, _ = chunk.Cut(rest)
		takenBytes += uint64(last.Bytes())
	}
	stored, hashBytes := taken-uint64(response.Present), uint64(len(last.RoutingKey)-len(l.KeyOf(last.RoutingKey)))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Stored += stored
	l.totals.StoredBytes += takenBytes - response.PresentBytes - stored*hashBytes
	l.totals.Present += uint64(response.Present)
	return routing.After(last.RoutingKey), rest
}

// Totals does not wait.
func (l *Load) Totals() LoadTotals {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.totals
}

// Finish sends the last chunk, and waits for all. After an error, more may be stored than the totals say.
func (l *Load) Finish() (LoadTotals, error) {
	if l.open != nil {
		l.seal()
	}
	err := l.senders.Wait()
	if failure, ok := errors.AsType[*Error](err); ok {
		err = failure.withOutcome(true)
	}
	return l.Totals(), err
}
