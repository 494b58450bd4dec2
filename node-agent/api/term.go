package api

import (
	"context"
	"time"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var readQueuedLong = apierror.Overloaded("queue_time", "the read queued for half of its time: send fewer at once")

// term is the time that a call has. A zero field sets no bound.
type term struct {
	// A call that is still queued at startBy is refused. If calls could wait until their deadline,
	// a long queue would spend all of its work on those that end too late.
	startBy, deadline time.Time
}

func (p *stream) termOf(call *kaisov1.Call, received time.Time) term {
	if call.TimeoutMs == 0 {
		return term{deadline: p.deadline}
	}
	timeout := time.Duration(call.TimeoutMs) * time.Millisecond
	return term{received.Add(timeout / 2), received.Add(timeout)}
}

// check returns the refusal of a call whose turn comes too late, or nil.
func (t term) check(now time.Time) *kaisov1.Error {
	switch {
	case !t.deadline.IsZero() && now.After(t.deadline):
		return shard.ReadError(context.DeadlineExceeded)
	case !t.startBy.IsZero() && now.After(t.startBy):
		return readQueuedLong
	}
	return nil
}
