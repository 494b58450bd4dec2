package transfer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"kaiso.dev/kaiso/cli/records"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

const (
	queuedPerQueue = 16
	// heldBytes bounds the keys and values that are read and not yet stored.
	heldBytes = 32 << 20
)

// Puts is a Sink that stores each record with a put, many at a time. A key always takes the same
// queue, and a queue has one put in flight, so the records of a key are stored in order.
type Puts struct {
	keyspace *kaiso.Keyspace
	ifAbsent bool
	// ctx ends at the first failed put, which is its cause.
	ctx     context.Context
	workers *errgroup.Group
	held    *semaphore.Weighted
	queues  []chan records.Record

	mu     sync.Mutex
	totals Totals
}

// StartPuts returns a sink that must be closed.
func StartPuts(ctx context.Context, keyspace *kaiso.Keyspace, inFlight int, ifAbsent bool) *Puts {
	p := &Puts{keyspace: keyspace, ifAbsent: ifAbsent, held: semaphore.NewWeighted(heldBytes)}
	p.workers, p.ctx = errgroup.WithContext(ctx)
	for range inFlight {
		queue := make(chan records.Record, queuedPerQueue)
		p.queues = append(p.queues, queue)
		p.workers.Go(func() error {
			for record := range queue {
				if err := p.store(record); err != nil {
					return fmt.Errorf("%s: %w", record.Place(), err)
				}
				p.held.Release(int64(sizeOf(record)))
			}
			return nil
		})
	}
	return p
}

// store also sends a record that has expired. Passing over it would keep the key's earlier
// value or not, as this machine's clock happened to stand.
func (p *Puts) store(record records.Record) error {
	var options []kaiso.WriteOption
	if record.ExpiresAt != nil {
		options = append(options, kaiso.ExpireAt(*record.ExpiresAt))
	}
	if p.ifAbsent {
		options = append(options, kaiso.IfAbsent())
	}
	_, err := p.keyspace.Put(p.ctx, record.Key, record.Value, options...)

	p.mu.Lock()
	defer p.mu.Unlock()
	switch at := record.ExpiresAt; {
	case errors.Is(err, kaiso.ErrConditionFailed):
		p.totals.Present++
	case err != nil:
		return err
	case at != nil && !at.IsZero() && at.Before(time.Now()):
		p.totals.Expired++
	default:
		p.totals.count(record)
	}
	return nil
}

// Put implements Sink.
func (p *Puts) Put(record records.Record) error {
	if p.held.Acquire(p.ctx, int64(sizeOf(record))) == nil {
		select {
		case p.queues[xxhash.Sum64(record.Key)%uint64(len(p.queues))] <- record:
			return nil
		case <-p.ctx.Done():
		}
	}
	return context.Cause(p.ctx)
}

// Flush implements Sink.
func (p *Puts) Flush() (Totals, error) {
	if p.held.Acquire(p.ctx, heldBytes) == nil {
		p.held.Release(heldBytes)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.totals, context.Cause(p.ctx)
}

// Close ends the sink's goroutines.
func (p *Puts) Close() {
	for _, queue := range p.queues {
		close(queue)
	}
	_ = p.workers.Wait() // Put and Flush return the failure.
}

func sizeOf(record records.Record) int { return len(record.Key) + len(record.Value) }
