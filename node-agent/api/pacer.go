package api

import (
	"context"
	"sync/atomic"
	"time"

	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// After a paced chunk, its leader's node rests this many times as long as that took, up to the most.
	chunkRest     = 4
	mostChunkRest = 5 * time.Second
)

var loadYields = apierror.Overloaded("load_pace", "the shard's nodes are busy, and take chunks of low priority one at a time: send fewer at once")

// pacer gives bulk loads a fifth of the time of nodes that serve clients.
type pacer struct {
	turn   chan struct{}
	chunks atomic.Int64 // Answered.
}

// enter waits for a chunk's turn. The caller leaves once that is answered.
func (p *pacer) enter(ctx context.Context) (leave func(), _ *kaisov1.Error) {
	select {
	case p.turn <- struct{}{}: // Even if a quota has used up the time for waiting.
	default:
		select {
		case p.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, loadYields
		}
	}
	began := time.Now()
	return func() { time.AfterFunc(min(chunkRest*time.Since(began), mostChunkRest), func() { <-p.turn }) }, nil
}
