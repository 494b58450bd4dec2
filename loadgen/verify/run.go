// Package verify records the calls of concurrent clients, and checks that their history is linearizable.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// MaxCalls ends a run, whose history lies in memory.
	MaxCalls = 1_000_000
	// MaxValueBytes lets a group fit in one scan page.
	MaxValueBytes = 256 << 10
	// minSuccesses is how many reads, and how many writes, must succeed for a pass.
	minSuccesses = 50
)

// Options describe a run.
type Options struct {
	// Stores has one for each client. Their own timeouts bound the calls.
	Stores []Store
	// Groups is the keyspace's rule. Without one, batches keep to one key and there are no scans.
	Groups *kaisov1.GroupRule
	// Prefix begins every key. No key may have it yet.
	Prefix string
	// Seed decides what each client calls.
	Seed uint64
	// CallsPerSecond paces all clients together. 0 does not.
	CallsPerSecond int
	// ValueBytes is the size of the values that are not counters, up to MaxValueBytes.
	ValueBytes int
	// LastReadTimeout bounds each of the reads with which Finish looks at every group.
	LastReadTimeout time.Duration
	// CheckTimeout bounds the check of each group.
	CheckTimeout time.Duration
}

// Run is clients at work, and their history.
type Run struct {
	options Options
	layout  layout
	history history
	serial  atomic.Int64

	// stopping ends the clients after their calls under way. Its cause may be a failure.
	stopping context.Context
	stop     context.CancelCauseFunc
	clients  sync.WaitGroup
}

// Start sets the clients to work until Finish, or until ctx ends.
func Start(ctx context.Context, options Options) *Run {
	r := &Run{
		options: options,
		layout:  layout{options.Prefix, options.Groups, options.ValueBytes},
		history: history{began: time.Now(), groups: map[int]*groupHistory{}},
	}
	r.stopping, r.stop = context.WithCancelCause(ctx)
	for id, store := range options.Stores {
		c := &client{r, id, store, rand.New(rand.NewPCG(options.Seed, uint64(id)))}
		r.clients.Go(func() { c.work(ctx) })
	}
	return r
}

// Stopped closes when the clients give up early: at MaxCalls, or at a failure that Finish returns.
func (r *Run) Stopped() <-chan struct{} { return r.stopping.Done() }

// Counts may be called at any time.
func (r *Run) Counts() Counts {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	return r.history.counts
}

// Finish stops the clients, reads every group once more, and checks the history. Only nil is
// a pass. A *Violation comes before any other error, such as ErrInconclusive.
func (r *Run) Finish(ctx context.Context) error {
	r.stop(nil)
	r.clients.Wait()
	counts := r.Counts()
	doubt := context.Cause(r.stopping)
	if errors.Is(doubt, context.Canceled) {
		doubt = r.readEveryGroup(ctx)
	}
	for _, group := range r.history.groupNumbers() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err := checkGroup(string(r.layout.groupPrefix(group)), r.history.began, r.history.groups[group].operations, r.options.CheckTimeout)
		if err != nil && !errors.Is(err, ErrInconclusive) {
			return err
		}
		doubt = cmp.Or(doubt, err)
	}
	if doubt == nil && min(counts.Reads, counts.Writes) < minSuccesses {
		return fmt.Errorf("%w: %d reads and %d writes succeeded, and a pass takes %d of each: run for longer",
			ErrInconclusive, counts.Reads, counts.Writes, minSuccesses)
	}
	return doubt
}

// readEveryGroup exposes a lost write that no client happened to look for.
func (r *Run) readEveryGroup(ctx context.Context) error {
	for _, group := range r.history.groupNumbers() {
		readCtx, cancel := context.WithTimeout(ctx, r.options.LastReadTimeout)
		err := r.history.record(0, group, func() (any, error) { return caller{r.layout, r.options.Stores[0], group}.readGroup(readCtx) })
		cancel()
		if err != nil {
			return fmt.Errorf("%w: the last read of the keys under %q failed: %w", ErrInconclusive, r.layout.groupPrefix(group), err)
		}
	}
	return nil
}
