package api

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// With this many bytes unsent, a stream's lanes start no further read.
	readAheadBytes = 8 << 20
	// With this many, it takes no further call. Bulk replies alone seldom get that far.
	unsentBytes = 64 << 20
	// smallFramesPerBulk keeps a flood of small replies from starving the bulk ones.
	smallFramesPerBulk = 16
)

// stream is one Pack. Its receiver answers what it can without waiting, and hands the rest
// to the shards' writers and to its lanes. All replies meet in the outbox.
type stream struct {
	*service
	ctx   context.Context
	out   *outbox
	lanes [readClasses]lane
	// confirmed reads for the gets that had to wait for their shard's leader.
	confirmed lane
}

// Pack is the stream's sender. It packs whatever replies have gathered during the last send.
func (s *service) Pack(transport kaisov1.KeyValueService_PackServer) error {
	p := &stream{service: s, ctx: transport.Context(), out: newOutbox()}
	for class, bounds := range readBounds {
		p.lanes[class] = lane{out: p.out, readers: &s.readers, idle: bounds.perStream, unsentBelow: readAheadBytes}
	}
	p.confirmed = lane{out: p.out, readers: &s.readers, idle: 1, unsentBelow: unsentBytes}
	// gRPC ends the context when this handler returns, too.
	context.AfterFunc(p.ctx, func() { p.out.abandon(status.FromContextError(p.ctx.Err()).Err()) })
	defer context.AfterFunc(s.stopping, func() { p.out.close(errStopping()) })()
	s.readers.Go(func() { p.out.close(p.receive(transport)) })
	for sent := 1; ; sent++ {
		f, err := p.out.take(sent%smallFramesPerBulk == 0)
		if f == nil {
			return err
		}
		if err := transport.SendMsg(f); err != nil {
			return err
		}
	}
}

// receive starts calls until the stream must end, and returns its status.
func (p *stream) receive(transport kaisov1.KeyValueService_PackServer) error {
	for p.out.waitBelow(unsentBytes) {
		var pack incomingPack
		switch err := transport.RecvMsg(&pack); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case pack.refusal != nil:
			return apierror.ToStatus(pack.refusal)
		case !p.out.expect(len(pack.Calls)):
			return nil
		}
		p.start(pack.Calls)
	}
	return nil
}

func (p *stream) start(calls []*kaisov1.Call) {
	received := time.Now()
	var groups []*getGroup
	caller := access.CallerOf(p.ctx)
	for _, call := range calls {
		if refusal := p.authorize(caller, call); refusal != nil {
			p.reply(call.Id, shard.Failure(refusal))
			continue
		}
		var deadline time.Time
		if call.TimeoutMs > 0 {
			deadline = received.Add(time.Duration(call.TimeoutMs) * time.Millisecond)
		} else {
			deadline, _ = p.ctx.Deadline()
		}
		switch request := call.Request.(type) {
		case *kaisov1.Call_Get:
			if target, refusal := p.routeGet(request.Get); refusal != nil {
				p.reply(call.Id, shard.Failure(refusal))
			} else {
				groups = addGet(groups, target, request.Get.MaxStaleness.AsDuration(), pendingGet{call.Id, request.Get.Key, deadline})
			}
		case *kaisov1.Call_MultiGet, *kaisov1.Call_Scan:
			p.startRead(call, deadline)
		default:
			rest := p.write(call, deadline, func(reply *kaisov1.Reply) {
				p.reply(call.Id, reply)
				p.out.flush()
			})
			if rest != nil {
				p.queue(bulkRead, call, deadline, rest)
			}
		}
	}
	for _, group := range groups {
		p.startGets(group)
	}
	p.out.flush()
}

func (p *stream) startRead(call *kaisov1.Call, deadline time.Time) {
	r, refusal := p.planRead(call)
	if refusal != nil {
		p.reply(call.Id, shard.Failure(refusal))
		return
	}
	p.queue(r.class, call, deadline, func(ctx context.Context) { p.reply(call.Id, p.read(ctx, r)) })
}

// queue has a lane run the part of a call that may block, or refuses the call.
func (p *stream) queue(class readClass, call *kaisov1.Call, deadline time.Time, run func(context.Context)) {
	bytes := proto.Size(call) + callOverhead + keyOverhead*len(call.GetMultiGet().GetKeys())
	refusal := p.lanes[class].push(job{bytes, func() {
		ctx, cancel := p.until(deadline)
		defer cancel()
		run(ctx)
	}})
	if refusal != nil {
		p.reply(call.Id, shard.Failure(refusal))
	}
}

func (p *stream) reply(id uint64, reply *kaisov1.Reply) {
	reply.Id = id
	p.out.add(reply)
}

// until returns the stream's context, with a deadline unless that is zero.
func (p *stream) until(deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return p.ctx, func() {}
	}
	return context.WithDeadline(p.ctx, deadline)
}
