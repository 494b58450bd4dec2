package api

import (
	"cmp"
	"context"
	"time"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/node-agent/quota"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// chunkOverhead stands for a waiting chunk's goroutine, and so bounds their number.
	chunkOverhead = 64 << 10
	// instalmentBytes is how much of a chunk is charged to a quota at once.
	instalmentBytes = 16 << 10
	// lastExpiry is the end of the year 9999.
	lastExpiry chunk.Expiry = 253_402_300_800_000
)

func (s *service) Ingest(ctx context.Context, request *kaisov1.IngestRequest) (*kaisov1.IngestResponse, error) {
	client := admission.ClientOf(ctx)
	if !client.Messages.Take(weighChunk(request), admission.Low) {
		return nil, apierror.ToStatus(client.MessagesFull())
	}
	reply, err := unwrap(s.ingest(ctx, request))
	return reply.GetIngest(), err
}

func (p *stream) startIngest(call *kaisov1.Call, t ticket, term term) {
	if !p.client.Messages.Take(weighChunk(call.GetIngest()), admission.Low) {
		p.reply(t, shard.Failure(p.client.MessagesFull()))
		return
	}
	p.readers.Go(func() {
		ctx, cancel := p.until(term.deadline)
		defer cancel()
		p.reply(t, p.ingest(t.traced.within(ctx), call.GetIngest()))
		p.out.flush()
	})
}

func weighChunk(request *kaisov1.IngestRequest) int {
	return len(request.Records) + len(request.Start) + len(request.LoadId) + len(request.Keyspace) + chunkOverhead
}

// ingest blocks until a chunk is answered, and then gives back the client's memory that was taken for it.
func (s *service) ingest(ctx context.Context, request *kaisov1.IngestRequest) *kaisov1.Reply {
	client := admission.ClientOf(ctx)
	defer client.Messages.Give(weighChunk(request))
	defer s.pacer.chunks.Add(1)
	keyspace, refusal := s.shards.Keyspace(request.Keyspace, request.Route)
	if refusal == nil {
		refusal = cmp.Or(checkIngest(keyspace.Routes, request), keyspace.Meter.Full())
	}
	if refusal != nil {
		return shard.Failure(refusal)
	}
	first, _, _ := chunk.Cut(request.Records)
	target, refusal := keyspace.ShardOf(first.RoutingKey, request.Route)
	if refusal == nil {
		refusal = target.AwaitReadable(ctx, replica.Linearizable) // Only a leader should wait and charge for it.
	}
	// Half of the call's time is left for the log.
	deadline, _ := ctx.Deadline()
	waiting := ctx
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	if refusal == nil {
		request.Records, refusal = afford(waiting, keyspace.Meter, request.Records)
	}
	if refusal != nil {
		return shard.Failure(refusal)
	}
	if client.Priority == admission.Low && s.shards.Busy(target.Descriptor()) {
		leave, refusal := s.pacer.enter(waiting)
		if refusal != nil {
			return shard.Failure(refusal)
		}
		defer leave()
	}
	// While the chunk waited, the keyspace may have been swapped, or have filled its quota.
	if keyspace, refusal = s.shards.Keyspace(keyspace.Routes.Name, &kaisov1.Route{KeyspaceId: request.KeyspaceId}); refusal == nil {
		refusal = keyspace.Meter.Full()
	}
	if refusal != nil {
		return shard.Failure(refusal)
	}
	request.Keyspace, request.Route = "", nil
	request.ExpectedBytes = shareOfOneNode(keyspace.Routes, request.ExpectedBytes)
	done := make(chan *kaisov1.Reply, 1)
	proposal := &replica.Proposal{
		Command:  kaisov1.WriteCommand{Call: &kaisov1.Call{Request: &kaisov1.Call_Ingest{Ingest: request}}, DefaultTtlMs: keyspace.DefaultTTLMs},
		Deadline: deadline, Priority: admission.Low, Done: func(reply *kaisov1.Reply) { done <- reply },
	}
	tracedIn(ctx).follow(proposal)
	target.Propose(proposal)
	select {
	case reply := <-done:
		return reply
	case <-ctx.Done():
		late := shard.ReadError(ctx.Err())
		late.Outcome = kaisov1.Outcome_OUTCOME_MAY_HAVE_APPLIED
		return shard.Failure(late)
	}
}

// shareOfOneNode takes a load to spread evenly over the nodes that hold its keyspace.
func shareOfOneNode(keyspace *kaisov1.KeyspaceRoutes, loadBytes uint64) uint64 {
	nodes, replicas := map[string]bool{}, 0
	for _, route := range keyspace.Shards {
		replicas = max(replicas, len(route.ReplicaNodeIds))
		for _, id := range route.ReplicaNodeIds {
			nodes[id] = true
		}
	}
	return loadBytes / uint64(max(len(nodes), 1)) * uint64(replicas)
}

// afford returns the records that the keyspace's rates have paid for when ctx ends, or all. It pays in
// instalments, since one debt of a whole chunk would shut the keyspace's other clients out.
func afford(ctx context.Context, meter *quota.Meter, records []byte) ([]byte, *kaisov1.Error) {
	if meter == nil {
		return records, nil
	}
	paid, calls := 0, 1
	for end := range chunk.All(records) {
		for end-paid >= instalmentBytes || end == len(records) && paid < end {
			refusal := meter.Admit(calls, end-paid, admission.Low)
			if refusal == nil {
				paid, calls = end, 0
				continue
			}
			select {
			case <-time.After(refusal.RetryAfter.AsDuration()):
			case <-ctx.Done():
				if paid > 0 {
					refusal = nil
				}
				return records[:paid], refusal
			}
		}
	}
	return records, nil
}
