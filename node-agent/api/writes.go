package api

import (
	"cmp"
	"context"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/host"
	"kaiso.dev/kaiso/node-agent/quota"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

type writeRequest interface {
	GetKeyspace() string
	GetRoute() *kaisov1.Route
	GetWriteId() *kaisov1.WriteId
}

// write queues a call on its shard, or refuses it. It never blocks, and done is called once.
// If the call must first read from the shard, it returns the rest of the work, which may block.
func (s *service) write(call *kaisov1.Call, term term, priority admission.Priority, traced *tracedCall,
	done func(*kaisov1.Reply),
) (rest func(context.Context)) {
	proposal := &replica.Proposal{Command: kaisov1.WriteCommand{Call: call}, Deadline: term.deadline, StartBy: term.startBy, Priority: priority, Done: done}
	traced.follow(proposal)
	steps := shard.Steps(call)
	request := requestOf(call, steps)
	if request == nil {
		done(shard.Failure(apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNSUPPORTED,
			"the call is empty, or of a kind that this agent does not know: set its request, or run a newer kaiso-agent")))
		return nil
	}
	keyspace, refusal := s.shards.Keyspace(request.GetKeyspace(), request.GetRoute())
	if refusal = cmp.Or(refusal, checkWriteID(request.GetWriteId())); refusal == nil {
		proposal.Command.DefaultTtlMs = keyspace.DefaultTTLMs
		if swap := keyspace.LastSwap; swap != nil && request.GetWriteId().GetResentAfter() != nil {
			proposal.Command.SwappedMs = swap.At.AsTime().UnixMilli()
		}
		if call.GetDeleteRange() != nil {
			rest, refusal = s.deleteRange(keyspace, proposal)
		} else {
			refusal = writeKeys(keyspace, request.GetRoute(), steps, proposal)
		}
	}
	if refusal != nil {
		done(shard.Failure(refusal))
	}
	return rest
}

func requestOf(call *kaisov1.Call, steps []*kaisov1.Write) writeRequest {
	switch {
	case call.GetBatch() != nil:
		return call.GetBatch()
	case call.GetDeleteRange() != nil:
		return call.GetDeleteRange()
	case len(steps) == 1:
		return shard.StepOf(steps[0])
	}
	return nil
}

// writeKeys checks the writes of single keys, turns their keys into routing keys and proposes them.
func writeKeys(keyspace *host.Keyspace, route *kaisov1.Route, steps []*kaisov1.Write, proposal *replica.Proposal) (refusal *kaisov1.Error) {
	if proposal.Command.Call.GetBatch() != nil {
		refusal = checkBatch(steps, keyspace.Routes.GetGroups())
	} else {
		refusal = checkWrite(steps[0])
	}
	if refusal == nil && keyspace.Meter != nil {
		refusal = meterWrite(keyspace.Meter, steps, proposal)
	}
	if refusal != nil {
		return refusal
	}
	for _, step := range steps {
		key := keyField(step)
		*key = routing.Key(keyspace.Routes, *key)
	}
	target, refusal := keyspace.ShardOf(*keyField(steps[0]), route)
	if refusal == nil {
		// Puts are most of any log, and no replica needs to know how one was routed.
		if put := proposal.Command.Call.GetPut(); put != nil {
			put.Keyspace, put.Route = "", nil
		}
		target.Propose(proposal)
	}
	return refusal
}

func meterWrite(meter *quota.Meter, steps []*kaisov1.Write, proposal *replica.Proposal) *kaisov1.Error {
	if full := meter.Full(); full != nil && !shard.OnlyDeletes(proposal.Command.Call) {
		return full
	}
	bytes := 0
	for _, step := range steps {
		bytes += len(*keyField(step)) + len(step.GetPut().GetValue())
	}
	return meter.Admit(len(steps), bytes, proposal.Priority)
}

// keyField returns where a checked write holds its key.
func keyField(write *kaisov1.Write) *[]byte {
	switch kind := write.Kind.(type) {
	case *kaisov1.Write_Put:
		return &kind.Put.Key
	case *kaisov1.Write_Delete:
		return &kind.Delete.Key
	case *kaisov1.Write_Increment:
		return &kind.Increment.Key
	default:
		return &write.GetTouch().Key
	}
}
