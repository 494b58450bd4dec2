package kaiso

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// ErrMayHaveApplied matches, beside its cause, the error of a write that may have taken
// effect or may yet. A write that fails with any other error changed nothing.
var ErrMayHaveApplied = errors.New("the write may have been applied")

// The causes of errors, for errors.Is. A call that runs out of time matches
// context.DeadlineExceeded as well as the cause that it was last retrying.
var (
	ErrNotFound        = errors.New("key not found")
	ErrConditionFailed = errors.New("condition failed")
	ErrNotACounter     = errors.New("value is not a counter")
	ErrOverflow        = errors.New("counter overflow")
	ErrInvalid         = errors.New("invalid request")
	ErrLimitExceeded   = errors.New("limit exceeded")
	ErrUnknownKeyspace = errors.New("unknown keyspace")
	ErrUnavailable     = errors.New("unavailable")
	ErrOverloaded      = errors.New("overloaded")
	ErrNoSpace         = errors.New("no space")
	ErrSessionExpired  = errors.New("session expired")
	ErrCorrupt         = errors.New("stored data is corrupt")
	ErrInternal        = errors.New("the agent failed") // Also for a code that a later release has added.
	ErrClosed          = errors.New("client is closed")

	// ErrUnauthenticated: the client's token or certificate is missing, unknown, revoked or expired.
	ErrUnauthenticated  = errors.New("unauthenticated")
	ErrPermissionDenied = errors.New("permission denied")
	// ErrCertificate: an agent's certificate is not to be trusted, or it has none.
	ErrCertificate = errors.New("bad certificate")
)

// Error holds the details of a failure, for errors.As. Every error of this package but
// ErrNotFound is one.
type Error struct {
	// Limit is the name of the limit that was reached, such as "value_bytes".
	Limit string
	// CurrentVersion is, with ErrConditionFailed, the key's version, or 0 if it is absent.
	CurrentVersion uint64
	// BatchIndex is the position in a batch of the write that failed, or -1.
	BatchIndex int

	message        string
	causes         []error
	mayHaveApplied bool

	retry          kaisov1.Retry
	retryAfter     time.Duration
	leaderEndpoint string
}

func (e *Error) Error() string {
	if e.mayHaveApplied {
		return e.message + " (" + ErrMayHaveApplied.Error() + ")"
	}
	return e.message
}

// Is reports whether target is a cause of the error, or is ErrMayHaveApplied and holds.
func (e *Error) Is(target error) bool {
	return slices.Contains(e.causes, target) || e.mayHaveApplied && errors.Is(target, ErrMayHaveApplied)
}

func (e *Error) retryable() bool {
	return e.retry == kaisov1.Retry_RETRY_AFTER_BACKOFF || e.retry == kaisov1.Retry_RETRY_AFTER_NEW_ROUTES
}

// misrouted reports whether another agent might take the call that this one failed.
func (e *Error) misrouted() bool {
	return e.retry == kaisov1.Retry_RETRY_AFTER_NEW_ROUTES || e.Is(ErrUnavailable)
}

// withOutcome returns a copy, since one failure may be handed to many calls.
func (e *Error) withOutcome(mayHaveApplied bool) *Error {
	copied := *e
	copied.mayHaveApplied = mayHaveApplied
	return &copied
}

func newError(cause error, format string, args ...any) *Error {
	return &Error{BatchIndex: -1, message: fmt.Sprintf(format, args...), causes: []error{cause}}
}

// unreachable is a failure that newer routes, or time, may cure.
func unreachable(format string, args ...any) *Error {
	e := newError(ErrUnavailable, format, args...)
	e.retry = kaisov1.Retry_RETRY_AFTER_NEW_ROUTES
	return e
}

func closedError() *Error { return newError(ErrClosed, "%v", ErrClosed) }

var causeOfCode = map[kaisov1.ErrorCode]error{
	kaisov1.ErrorCode_ERROR_CODE_INVALID_REQUEST:   ErrInvalid,
	kaisov1.ErrorCode_ERROR_CODE_LIMIT_EXCEEDED:    ErrLimitExceeded,
	kaisov1.ErrorCode_ERROR_CODE_UNKNOWN_KEYSPACE:  ErrUnknownKeyspace,
	kaisov1.ErrorCode_ERROR_CODE_CONDITION_FAILED:  ErrConditionFailed,
	kaisov1.ErrorCode_ERROR_CODE_NOT_A_COUNTER:     ErrNotACounter,
	kaisov1.ErrorCode_ERROR_CODE_OVERFLOW:          ErrOverflow,
	kaisov1.ErrorCode_ERROR_CODE_WRONG_SHARD:       ErrUnavailable,
	kaisov1.ErrorCode_ERROR_CODE_NOT_LEADER:        ErrUnavailable,
	kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE:       ErrUnavailable,
	kaisov1.ErrorCode_ERROR_CODE_OVERLOADED:        ErrOverloaded,
	kaisov1.ErrorCode_ERROR_CODE_NO_SPACE:          ErrNoSpace,
	kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED: context.DeadlineExceeded,
	kaisov1.ErrorCode_ERROR_CODE_SESSION_EXPIRED:   ErrSessionExpired,
	kaisov1.ErrorCode_ERROR_CODE_CORRUPT:           ErrCorrupt,
	kaisov1.ErrorCode_ERROR_CODE_UNAUTHENTICATED:   ErrUnauthenticated,
	kaisov1.ErrorCode_ERROR_CODE_PERMISSION_DENIED: ErrPermissionDenied,
	kaisov1.ErrorCode_ERROR_CODE_UNSUPPORTED:       errors.ErrUnsupported,
}

func fromWire(wire *kaisov1.Error) *Error {
	e := newError(cmp.Or(causeOfCode[wire.GetCode()], ErrInternal), "%s", wire.GetMessage())
	e.Limit = wire.GetLimit()
	e.CurrentVersion = wire.GetCurrentVersion()
	if wire.BatchIndex != nil {
		e.BatchIndex = int(wire.GetBatchIndex())
	}
	e.mayHaveApplied = wire.GetOutcome() != kaisov1.Outcome_OUTCOME_NOT_APPLIED
	e.retry = wire.GetRetry()
	e.retryAfter = wire.GetRetryAfter().AsDuration()
	e.leaderEndpoint = wire.GetLeaderEndpoint()
	return e
}

// fromTransport explains the failure of a connection, a stream or a unary call. What was
// sent may have been applied, unless the agent itself says otherwise, as it does at shutdown.
func fromTransport(endpoint string, err error) *Error {
	if wire := apierror.FromStatus(err); wire != nil {
		return fromWire(wire)
	}
	return fromStatus(endpoint, status.Convert(err)).withOutcome(true)
}

var causeOfStatus = map[codes.Code]error{
	codes.InvalidArgument: ErrInvalid, codes.Unauthenticated: ErrUnauthenticated, codes.PermissionDenied: ErrPermissionDenied,
}

func fromStatus(endpoint string, s *status.Status) *Error {
	switch s.Code() {
	case codes.Unimplemented:
		return newError(errors.ErrUnsupported, "%s is not a Kaiso agent: %s", endpoint, s.Message())
	case codes.InvalidArgument, codes.Unauthenticated, codes.PermissionDenied:
		return newError(causeOfStatus[s.Code()], "%s refused the client: %s", endpoint, s.Message())
	default:
		// gRPC wraps a plain "connection refused" in three layers of its own.
		if _, cause, ok := strings.Cut(s.Message(), "Error while dialing: "); ok {
			return unreachable("cannot connect to %s: %s", endpoint, strings.TrimSuffix(cause, `"`))
		}
		message, final := signin.Explain(s)
		if final {
			return newError(ErrCertificate, "%s", message)
		}
		return unreachable("no answer from %s: %s", endpoint, message)
	}
}

// at says which write of a batch, or key of a MultiGet, a new error is about.
func (e *Error) at(index int) *Error {
	e.BatchIndex = index
	e.message = fmt.Sprintf("at index %d: %s", index, e.message)
	return e
}
