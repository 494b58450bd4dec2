// Package replay has each SDK make the same gets and puts, for the benchmark suite sdk.
//
// The Go SDK plays in this process. Another plays in a program that takes the arguments
// ENDPOINT SCRIPT_FILE CALLERS VALUE_BYTES. For each line "MODE MILLISECONDS" of its input, it plays
// for that long and prints "OPERATIONS NANOSECONDS". It exits at the end of its input, or at an error.
package replay

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
)

const (
	putBit         = 1 << 63
	operationBytes = 8
)

// Script is little-endian words: a key, with putBit set for a put. Each caller goes round one of
// equal slices of it, with one call under way, and keeps its place between rounds.
type Script []byte

// NewScript takes operations from a stream of reads and updates.
func NewScript(stream *workload.Stream, operations int) (script Script) {
	for range operations {
		operation := stream.Next()
		word := uint64(operation.Key)
		if operation.Kind == workload.Update {
			word |= putBit
		}
		script = binary.LittleEndian.AppendUint64(script, word)
	}
	return script
}

// Mode says what a program's callers are.
type Mode string

// The modes.
const (
	Async   Mode = "async"   // Chains of asynchronous calls, which are to that language what goroutines are to Go.
	Threads Mode = "threads" // Threads that make blocking calls.
)

// Player plays a script in this process.
type Player struct{ callers []*caller }

type caller struct {
	session    runner.Session
	script     Script
	position   int
	key, value []byte
}

// NewPlayer divides a script among callers.
func NewPlayer(store runner.Store, script Script, callers, valueBytes int) *Player {
	p, each := &Player{}, len(script)/operationBytes/callers*operationBytes
	for i := range callers {
		p.callers = append(p.callers, &caller{session: store.Session(), script: script[i*each:][:each], value: make([]byte, valueBytes)})
	}
	return p
}

// Play makes at least one call for each caller, and verifies every value.
func (p *Player) Play(ctx context.Context, span time.Duration) (runner.Result, error) {
	start := time.Now()
	timeUp, cancel := context.WithTimeout(ctx, span)
	defer cancel()
	// The SDK is at its fastest when it need not watch a context.
	calls := context.WithoutCancel(ctx)
	var group errgroup.Group
	var operations atomic.Uint64
	for _, c := range p.callers {
		group.Go(func() error {
			for done := uint64(1); ; done++ {
				if err := c.call(calls); err != nil {
					return err
				}
				if timeUp.Err() != nil {
					operations.Add(done)
					return ctx.Err()
				}
			}
		})
	}
	err := group.Wait()
	return runner.Result{Operations: operations.Load(), Elapsed: time.Since(start)}, err
}

func (c *caller) call(ctx context.Context) error {
	word := binary.LittleEndian.Uint64(c.script[c.position:])
	c.position = (c.position + operationBytes) % len(c.script)
	key := workload.Key(word &^ putBit)
	c.key = key.Append(c.key[:0])
	if word&putBit != 0 {
		workload.FillValue(c.value, key, rand.Uint64())
		return c.session.Put(ctx, c.key, c.value)
	}
	value, found, err := c.session.Get(ctx, c.key)
	switch {
	case err != nil:
		return err
	case !found:
		return workload.Missing(key)
	}
	return workload.CheckValue(value, key)
}
