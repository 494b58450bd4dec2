package api

import (
	"context"
	"sync/atomic"
	"time"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/beat"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A node is busy if it has answered this many calls in the last window, chunks aside.
	busyCalls  = 3
	busyWindow = 250 * time.Millisecond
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

// watchCalls tells the host whether the node is busy, and reports its load, until the server stops.
func (s *service) watchCalls() {
	defer s.reportLoad(0, false)
	for last, lastShed := int64(0), uint64(0); ; {
		select {
		case <-time.After(beat.Next(busyWindow)):
		case <-s.stopping.Done():
			return
		}
		all, _ := s.calls.Totals()
		others := int64(all) - s.pacer.chunks.Load()
		s.shards.SetBusy(others-last >= busyCalls)
		shed := s.calls.Outcomes(kaisov1.ErrorCode_ERROR_CODE_OVERLOADED)
		s.reportLoad(float64(others-last)/busyWindow.Seconds(), shed != lastShed)
		last, lastShed = others, shed
	}
}

// LoadFollower is told the rate of calls, and whether any was refused as overloaded meanwhile.
type LoadFollower func(callsPerSecond float64, shedding bool)

// FollowLoad has one goroutine call follow a few times a second, and with no load as the server stops.
func (s *Server) FollowLoad(follow LoadFollower) { s.service.follower.Store(&follow) }

func (s *service) reportLoad(callsPerSecond float64, shedding bool) {
	if follow := s.follower.Load(); follow != nil {
		(*follow)(callsPerSecond, shedding)
	}
}
