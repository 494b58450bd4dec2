package shard

import (
	"slices"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Steps returns a call's writes of single keys, in order.
func Steps(call *kaisov1.Call) []*kaisov1.Write {
	switch request := call.GetRequest().(type) {
	case *kaisov1.Call_Put:
		return []*kaisov1.Write{{Kind: &kaisov1.Write_Put{Put: request.Put}}}
	case *kaisov1.Call_Delete:
		return []*kaisov1.Write{{Kind: &kaisov1.Write_Delete{Delete: request.Delete}}}
	case *kaisov1.Call_Increment:
		return []*kaisov1.Write{{Kind: &kaisov1.Write_Increment{Increment: request.Increment}}}
	case *kaisov1.Call_Touch:
		return []*kaisov1.Write{{Kind: &kaisov1.Write_Touch{Touch: request.Touch}}}
	default:
		return call.GetBatch().GetWrites()
	}
}

func success(call *kaisov1.Call, results []*kaisov1.WriteResult) *kaisov1.Reply {
	reply, first := &kaisov1.Reply{}, results[0]
	switch call.Request.(type) {
	case *kaisov1.Call_Put:
		reply.Response = &kaisov1.Reply_Put{Put: &kaisov1.PutResponse{Version: first.Version}}
	case *kaisov1.Call_Delete:
		reply.Response = &kaisov1.Reply_Delete{Delete: &kaisov1.DeleteResponse{}}
	case *kaisov1.Call_Increment:
		reply.Response = &kaisov1.Reply_Increment{Increment: &kaisov1.IncrementResponse{Value: first.Counter, Version: first.Version}}
	case *kaisov1.Call_Touch:
		reply.Response = &kaisov1.Reply_Touch{Touch: &kaisov1.TouchResponse{Found: first.Version != 0, Version: first.Version}}
	default:
		reply.Response = &kaisov1.Reply_Batch{Batch: &kaisov1.BatchResponse{Results: results}}
	}
	return reply
}

// identify returns a write's ID, which may be nil, and the number of its field in Call, which is
// stable enough to store. The number is 0 for a call that is no write that this release knows.
func identify(call *kaisov1.Call) (id *kaisov1.WriteId, kind byte) {
	switch request := call.GetRequest().(type) {
	case *kaisov1.Call_Put:
		return request.Put.GetWriteId(), 5
	case *kaisov1.Call_Delete:
		return request.Delete.GetWriteId(), 6
	case *kaisov1.Call_Increment:
		return request.Increment.GetWriteId(), 7
	case *kaisov1.Call_Touch:
		return request.Touch.GetWriteId(), 8
	case *kaisov1.Call_Batch:
		return request.Batch.GetWriteId(), 9
	case *kaisov1.Call_DeleteRange:
		return request.DeleteRange.GetWriteId(), 10
	case *kaisov1.Call_Ingest:
		return nil, 12
	default:
		return nil, 0
	}
}

// Known reports whether this release can apply a command.
func Known(command *kaisov1.WriteCommand) bool {
	_, kind := identify(command.Call)
	unknownStep := func(step *kaisov1.Write) bool { return StepOf(step) == nil }
	return kind != 0 && !slices.ContainsFunc(command.Call.GetBatch().GetWrites(), unknownStep)
}

// OnlyDeletes reports whether a write stores no value.
func OnlyDeletes(call *kaisov1.Call) bool {
	return call.GetIngest() == nil && !slices.ContainsFunc(Steps(call), func(step *kaisov1.Write) bool { return step.GetDelete() == nil })
}
