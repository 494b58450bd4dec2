package api

import (
	"time"

	"kaiso.dev/kaiso/internal/beat"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A node is busy if it has answered this many calls in the last window, chunks aside.
	busyCalls  = 3
	busyWindow = 250 * time.Millisecond
)

// watchCalls tells the host whether the node is busy, and reports its load, until the server stops.
func (s *service) watchCalls() {
	defer s.reportLoad(0, false)
	for last, lastFollowed, lastShed := int64(0), s.shards.Followed(), uint64(0); ; {
		select {
		case <-time.After(beat.Next(busyWindow)):
		case <-s.stopping.Done():
			return
		}
		all, _ := s.calls.Totals()
		others := int64(all) - s.pacer.chunks.Load()
		s.shards.SetBusy(others-last >= busyCalls)
		followed, shed := s.shards.Followed(), s.calls.Outcomes(kaisov1.ErrorCode_ERROR_CODE_OVERLOADED)
		s.reportLoad((float64(others-last)+float64(followed-lastFollowed))/busyWindow.Seconds(), shed != lastShed)
		last, lastFollowed, lastShed = others, followed, shed
	}
}

// LoadFollower is told the rate of calls, and whether any was refused as overloaded meanwhile.
// A write that is replicated to this node counts as a call.
type LoadFollower func(callsPerSecond float64, shedding bool)

// FollowLoad has one goroutine call follow a few times a second, and with no load as the server stops.
func (s *Server) FollowLoad(follow LoadFollower) { s.service.follower.Store(&follow) }

func (s *service) reportLoad(callsPerSecond float64, shedding bool) {
	if follow := s.follower.Load(); follow != nil {
		(*follow)(callsPerSecond, shedding)
	}
}
