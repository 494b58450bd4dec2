// Package apierror builds the API's errors, and carries them to and from gRPC statuses.
package apierror

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	never     = kaisov1.Retry_RETRY_NEVER
	backoff   = kaisov1.Retry_RETRY_AFTER_BACKOFF
	newRoutes = kaisov1.Retry_RETRY_AFTER_NEW_ROUTES
)

var kinds = map[kaisov1.ErrorCode]struct {
	status codes.Code
	retry  kaisov1.Retry
}{
	kaisov1.ErrorCode_ERROR_CODE_INVALID_REQUEST:   {codes.InvalidArgument, never},
	kaisov1.ErrorCode_ERROR_CODE_LIMIT_EXCEEDED:    {codes.InvalidArgument, never},
	kaisov1.ErrorCode_ERROR_CODE_UNKNOWN_KEYSPACE:  {codes.NotFound, never},
	kaisov1.ErrorCode_ERROR_CODE_CONDITION_FAILED:  {codes.FailedPrecondition, never},
	kaisov1.ErrorCode_ERROR_CODE_NOT_A_COUNTER:     {codes.FailedPrecondition, never},
	kaisov1.ErrorCode_ERROR_CODE_OVERFLOW:          {codes.OutOfRange, never},
	kaisov1.ErrorCode_ERROR_CODE_WRONG_SHARD:       {codes.Unavailable, newRoutes},
	kaisov1.ErrorCode_ERROR_CODE_NOT_LEADER:        {codes.Unavailable, newRoutes},
	kaisov1.ErrorCode_ERROR_CODE_UNAVAILABLE:       {codes.Unavailable, backoff},
	kaisov1.ErrorCode_ERROR_CODE_OVERLOADED:        {codes.ResourceExhausted, backoff},
	kaisov1.ErrorCode_ERROR_CODE_NO_SPACE:          {codes.ResourceExhausted, backoff},
	kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED: {codes.DeadlineExceeded, never},
	kaisov1.ErrorCode_ERROR_CODE_SESSION_EXPIRED:   {codes.Aborted, never},
	kaisov1.ErrorCode_ERROR_CODE_CORRUPT:           {codes.DataLoss, never},
	kaisov1.ErrorCode_ERROR_CODE_UNAUTHENTICATED:   {codes.Unauthenticated, never},
	kaisov1.ErrorCode_ERROR_CODE_PERMISSION_DENIED: {codes.PermissionDenied, never},
	kaisov1.ErrorCode_ERROR_CODE_UNSUPPORTED:       {codes.Unimplemented, never},
	kaisov1.ErrorCode_ERROR_CODE_INTERNAL:          {codes.Internal, never},
}

// New returns an error with the outcome NOT_APPLIED and the retry advice that suits its code.
func New(code kaisov1.ErrorCode, format string, args ...any) *kaisov1.Error {
	return &kaisov1.Error{
		Code: code,
		// A path or a key in the message may be any bytes, and Protobuf refuses those in a string.
		Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD"),
		Outcome: kaisov1.Outcome_OUTCOME_NOT_APPLIED,
		Retry:   kinds[code].retry,
	}
}

// Invalid returns the error for a malformed request.
func Invalid(format string, args ...any) *kaisov1.Error {
	return New(kaisov1.ErrorCode_ERROR_CODE_INVALID_REQUEST, format, args...)
}

// Limit returns the error for a size or a count past the named limit.
func Limit(name, format string, args ...any) *kaisov1.Error {
	e := New(kaisov1.ErrorCode_ERROR_CODE_LIMIT_EXCEEDED, format, args...)
	e.Limit = name
	return e
}

// LeastPause is the retry_after of a refusal that cannot tell when there will be room.
const LeastPause = 10 * time.Millisecond

// Overloaded returns the error for a full queue or a spent quota of the given name.
func Overloaded(name, format string, args ...any) *kaisov1.Error {
	e := New(kaisov1.ErrorCode_ERROR_CODE_OVERLOADED, format, args...)
	e.Limit, e.RetryAfter = name, durationpb.New(LeastPause)
	return e
}

// ToStatus returns the gRPC error of a unary call, with e in its details.
func ToStatus(e *kaisov1.Error) error {
	code := codes.Unknown
	if kind, ok := kinds[e.GetCode()]; ok {
		code = kind.status
	}
	plain := status.New(code, e.GetMessage())
	detailed, err := plain.WithDetails(e)
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}

// FromStatus returns the Error in a gRPC error's details. It returns nil if there is none,
// as when the transport failed: a write may then have been applied.
func FromStatus(err error) *kaisov1.Error {
	for _, detail := range status.Convert(err).Details() {
		if e, ok := detail.(*kaisov1.Error); ok {
			return e
		}
	}
	return nil
}
