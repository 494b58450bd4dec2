package api

import (
	"context"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/host"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// deleteRange proposes the next part of a DeleteRange. If the range's keys lie among others,
// it leaves that to rest, which reads a page of them first.
func (s *service) deleteRange(keyspace *host.Keyspace, proposal *replica.Proposal) (rest func(context.Context), refusal *kaisov1.Error) {
	request := proposal.Command.Call.GetDeleteRange()
	if refusal := checkDeleteRange(request); refusal != nil {
		return nil, refusal
	}
	c, refusal := newCursor(keyspace, deleteForward, request.Range, request.ResumeToken)
	if refusal == nil {
		refusal = keyspace.Meter.Admit(1, 0, proposal.Priority)
	}
	if refusal != nil {
		return nil, refusal
	}
	if c.left.Empty() {
		proposal.Done(&kaisov1.Reply{Response: &kaisov1.Reply_DeleteRange{DeleteRange: &kaisov1.DeleteRangeResponse{}}})
		return nil, nil
	}
	route, part, past := c.next()
	target, refusal := keyspace.Shard(route, request.Route)
	if refusal != nil {
		return nil, refusal
	}
	proposal.Command.Deletion = &kaisov1.RangeDeletion{Start: part.Start, End: part.End, Resume: c.resume(past)}
	if c.exact {
		target.Propose(proposal)
		return nil, nil
	}
	return func(ctx context.Context) {
		if refusal := s.listKeys(ctx, c, target, proposal.Command.Deletion); refusal != nil {
			proposal.Done(shard.Failure(refusal))
			return
		}
		// Even an empty list is proposed: once the shard has seen the WriteId, a delayed earlier
		// attempt cannot delete what is written after this reply.
		target.Propose(proposal)
	}, nil
}

// listKeys narrows a deletion to the keys that the cursor selects in the first page of its span.
func (s *service) listKeys(ctx context.Context, c cursor, target *replica.Replica, deletion *kaisov1.RangeDeletion) *kaisov1.Error {
	if refusal := target.AwaitReadable(ctx, replica.Linearizable); refusal != nil {
		return refusal
	}
	gate := s.gate(bulkRead, admission.ClientOf(ctx))
	if refusal := gate.enter(ctx); refusal != nil {
		return refusal
	}
	defer gate.leave()
	entries, next, err := c.page(ctx, target, shard.Query{
		Span: routing.Span{Start: deletion.Start, End: deletion.End}, KeysOnly: true, Bytes: siftBytes,
	})
	if err != nil {
		return shard.ReadError(err)
	}
	deletion.Listed, deletion.Keys = true, make([][]byte, len(entries))
	for i, entry := range entries {
		deletion.Keys[i] = entry.Key
	}
	if next != nil {
		deletion.End, deletion.Resume = next, c.resume(next)
	}
	return nil
}
