package shard

import (
	"context"
	"errors"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Refusal is an error that already has the API's form.
type Refusal struct{ Reason *kaisov1.Error }

func (r Refusal) Error() string { return r.Reason.GetMessage() }

var errClosed = errors.New("the replica is closed")

func moved(now *kaisov1.ShardDescriptor) *kaisov1.Error {
	return apierror.New(kaisov1.ErrorCode_ERROR_CODE_WRONG_SHARD,
		"shard %d has split, and no longer holds these keys: get the routes again", now.ShardId)
}

// Failure returns the reply that carries an error.
func Failure(e *kaisov1.Error) *kaisov1.Reply {
	return &kaisov1.Reply{Response: &kaisov1.Reply_Error{Error: e}}
}

// ReadError returns the API's form of an error that Get, Lookup.Entry or Scan gave.
func ReadError(err error) *kaisov1.Error {
	var refusal Refusal
	switch {
	case errors.As(err, &refusal):
		return refusal.Reason
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return apierror.New(kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED, "the call's time ran out while it waited in the agent")
	case errors.Is(err, store.ErrCorrupt):
		return apierror.New(kaisov1.ErrorCode_ERROR_CODE_CORRUPT, "stored data is damaged: %v", err)
	default:
		return apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE, "a read from storage failed: %v", err)
	}
}
