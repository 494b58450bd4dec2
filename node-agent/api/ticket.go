package api

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/operation"
	"kaiso.dev/kaiso/internal/telemetry"
	"kaiso.dev/kaiso/node-agent/meter"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// ticket is what it takes to answer a call of a pack, and to count it.
type ticket struct {
	id      uint64
	arrived meter.Instant
	traced  *tracedCall // Nil for most calls.
	kind    operation.Kind
}

// requestIn returns nil for a call that is empty, or of a kind that this agent does not know.
func requestIn(call *kaisov1.Call) (routedRequest, operation.Kind) {
	switch kind := call.Request.(type) {
	case *kaisov1.Call_Get:
		return kind.Get, operation.Get
	case *kaisov1.Call_MultiGet:
		return kind.MultiGet, operation.MultiGet
	case *kaisov1.Call_Scan:
		return kind.Scan, operation.Scan
	case *kaisov1.Call_Put:
		return kind.Put, operation.Put
	case *kaisov1.Call_Delete:
		return kind.Delete, operation.Delete
	case *kaisov1.Call_Increment:
		return kind.Increment, operation.Increment
	case *kaisov1.Call_Touch:
		return kind.Touch, operation.Touch
	case *kaisov1.Call_Batch:
		return kind.Batch, operation.Batch
	case *kaisov1.Call_DeleteRange:
		return kind.DeleteRange, operation.DeleteRange
	case *kaisov1.Call_Ingest:
		return kind.Ingest, operation.Ingest
	}
	return nil, operation.Other
}

// methods name each kind's unary RPC, and its spans wherever it comes from.
var methods = [operation.Kinds]string{
	operation.Get:         kaisov1.KeyValueService_Get_FullMethodName,
	operation.MultiGet:    kaisov1.KeyValueService_MultiGet_FullMethodName,
	operation.Put:         kaisov1.KeyValueService_Put_FullMethodName,
	operation.Delete:      kaisov1.KeyValueService_Delete_FullMethodName,
	operation.Increment:   kaisov1.KeyValueService_Increment_FullMethodName,
	operation.Touch:       kaisov1.KeyValueService_Touch_FullMethodName,
	operation.Batch:       kaisov1.KeyValueService_Batch_FullMethodName,
	operation.DeleteRange: kaisov1.KeyValueService_DeleteRange_FullMethodName,
	operation.Scan:        kaisov1.KeyValueService_Scan_FullMethodName,
	operation.Ingest:      kaisov1.KeyValueService_Ingest_FullMethodName,
	operation.Other:       kaisov1.KeyValueService_Pack_FullMethodName,
}

func (s *service) issue(call *kaisov1.Call, received time.Time, arrived meter.Instant) ticket {
	request, kind := requestIn(call)
	t := ticket{id: call.Id, arrived: arrived, kind: kind}
	if parent := call.TraceParent; parent != nil {
		call.TraceParent = nil // A write's call goes into the log.
		if s.tracer != nil && request != nil {
			t.traced = s.tracer.begin(operation.ParentOf(parent), kind, request.GetKeyspace(), received)
		}
	}
	return t
}

// observeUnary counts and traces the unary form of the calls.
func (s *service) observeUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	kind := operation.Get
	for kind < operation.Other && methods[kind] != info.FullMethod {
		kind++
	}
	if kind == operation.Other {
		return handler(ctx, request)
	}
	began := time.Now()
	var traced *tracedCall
	if s.tracer != nil {
		traced = s.tracer.begin(telemetry.ParentOf(ctx), kind, request.(routedRequest).GetKeyspace(), began)
	}
	response, err := handler(traced.within(ctx), request)
	outcome := meter.Succeeded
	if err != nil {
		// The one failure without details is the end of the call's context.
		outcome = kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED
		if failure := apierror.FromStatus(err); failure != nil {
			outcome = failure.Code
		}
	}
	s.calls.Answered(kind, began, outcome)
	traced.end(outcome)
	return response, err
}
