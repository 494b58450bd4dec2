package api

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/node-agent/meter"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// With this many bytes unsent, a stream's lanes start no further read.
	readAheadBytes = 8 << 20
	// With this many in small replies, which are then mostly refusals, it takes no further call.
	unreadBytes = 64 << 20
	// smallFramesPerBulk keeps a flood of small replies from starving the bulk ones.
	smallFramesPerBulk = 16
)

// stream is one Pack. Its receiver answers what it can without waiting, and hands the rest
// to the shards' writers and to its lanes. All replies meet in the outbox.
type stream struct {
	*service
	intake
	ctx      context.Context
	deadline time.Time // Of ctx, or zero.
	client   *admission.Client
	out      *outbox
	lanes    [readClasses]lane
	// confirmed reads for the gets that had to wait for their shard's leader.
	confirmed lane
}

// Pack is the stream's sender. It packs whatever replies have gathered during the last send.
func (s *service) Pack(transport kaisov1.KeyValueService_PackServer) error {
	p := &stream{service: s, ctx: transport.Context(), client: admission.ClientOf(transport.Context())}
	p.deadline, _ = p.ctx.Deadline()
	p.out = newOutbox(p.client.Messages, &s.calls)
	for class, bounds := range readBounds {
		p.lanes[class] = p.newLane(bounds.perStream, readClass(class).priority(p.client), readAheadBytes)
	}
	p.confirmed, p.backlog = p.newLane(1, p.client.Priority, math.MaxInt), p.newLane(1, p.client.Priority, math.MaxInt)
	// gRPC ends the context when this handler returns, too.
	context.AfterFunc(p.ctx, func() { p.out.abandon(status.FromContextError(p.ctx.Err()).Err()) })
	defer context.AfterFunc(s.stopping, func() { p.out.close(errStopping()) })()
	s.readers.Go(func() {
		p.out.close(p.receive())
		p.client.Discard()
	})
	for sent := 1; ; sent++ {
		f, err := p.out.take(sent%smallFramesPerBulk == 0)
		if f == nil {
			return err
		}
		if err := transport.SendMsg(p.out.pool.message(f)); err != nil {
			return err
		}
	}
}

func (p *stream) newLane(workers int, priority admission.Priority, unsentBelow int) lane {
	return lane{out: p.out, readers: &p.readers, account: p.client.Reads, priority: priority, mostWorkers: workers, unsentBelow: unsentBelow}
}

func (p *stream) start(calls []*kaisov1.Call, received time.Time) {
	var groups []*getGroup
	caller, arrived := access.CallerOf(p.ctx), meter.InstantOf(received)
	for _, call := range calls {
		t := p.issue(call, received, arrived)
		if refusal := p.authorize(caller, call); refusal != nil {
			p.reply(t, shard.Failure(refusal))
			continue
		}
		term := p.termOf(call, received)
		switch request := call.Request.(type) {
		case *kaisov1.Call_Get:
			if source, refusal := p.routeGet(request.Get, p.client.Priority); refusal != nil {
				p.reply(t, shard.Failure(refusal))
			} else {
				groups = addGet(groups, source, request.Get.MaxStaleness.AsDuration(), pendingGet{t, request.Get.Key, term})
			}
		case *kaisov1.Call_MultiGet, *kaisov1.Call_Scan:
			p.startRead(call, t, term)
		case *kaisov1.Call_Ingest:
			p.startIngest(call, t, term)
		default:
			rest := p.write(call, term, p.client.Priority, t.traced, func(reply *kaisov1.Reply) {
				p.reply(t, reply)
				p.out.flush()
			})
			if rest != nil {
				p.queue(bulkRead, call, t, term, rest)
			}
		}
	}
	for _, group := range groups {
		p.startGets(group)
	}
	p.out.flush()
}

func (p *stream) startRead(call *kaisov1.Call, t ticket, term term) {
	r, refusal := p.planRead(call, p.client.Priority)
	if refusal != nil {
		p.reply(t, shard.Failure(refusal))
		return
	}
	p.queue(r.class, call, t, term, func(ctx context.Context) { p.reply(t, p.read(ctx, r)) })
}

// queue has a lane run the part of a call that may block, or refuses the call.
func (p *stream) queue(class readClass, call *kaisov1.Call, t ticket, term term, run func(context.Context)) {
	refusal := p.lanes[class].push(job{weighCall(call), func() {
		if refusal := term.check(time.Now()); refusal != nil {
			p.reply(t, shard.Failure(refusal))
			return
		}
		ctx, cancel := p.until(term.deadline)
		defer cancel()
		run(t.traced.within(ctx))
	}})
	if refusal != nil {
		p.reply(t, shard.Failure(refusal))
	}
}

func weighCall(call *kaisov1.Call) int {
	return proto.Size(call) + callOverhead + keyOverhead*len(call.GetMultiGet().GetKeys())
}

func (p *stream) reply(t ticket, reply *kaisov1.Reply) {
	reply.Id = t.id
	p.out.add(reply, t.kind, t.arrived)
	t.traced.end(reply.GetError().GetCode())
}

// until returns the stream's context, with a deadline unless that is zero.
func (p *stream) until(deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return p.ctx, func() {}
	}
	return context.WithDeadline(p.ctx, deadline)
}
