package api

import (
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/operation"
	"kaiso.dev/kaiso/internal/wire"
	"kaiso.dev/kaiso/node-agent/meter"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// bulkReplyBytes is the size from which a reply travels alone, behind the small ones.
const bulkReplyBytes = 64 << 10

// outbox holds a stream's replies until its sender takes them. It never refuses one:
// those who produce replies first look for room.
type outbox struct {
	pool  framePool
	calls *meter.Meter
	// smallBytes is the size of the frames in small.
	smallBytes atomic.Int64

	mu          sync.Mutex
	ready, room sync.Cond
	small, bulk []*frame
	bytes       int
	unanswered  int
	tally       meter.Tally
	closed      bool  // No more calls are taken.
	abandoned   bool  // No more replies are sent.
	status      error // Ends the stream, once it is closed.
}

func newOutbox(account *admission.Account, calls *meter.Meter) *outbox {
	o := &outbox{pool: framePool{admission.Lender{Account: account}}, calls: calls}
	o.ready.L, o.room.L = &o.mu, &o.mu
	return o
}

// expect promises a reply to each of some calls, unless the outbox is closed.
func (o *outbox) expect(calls int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.unanswered += calls
		o.tally.Begin(calls)
	}
	return !o.closed
}

// add encodes a reply, and keeps no reference to it. The sender may not notice before flush.
func (o *outbox) add(reply *kaisov1.Reply, kind operation.Kind, arrived meter.Instant) {
	size := sizeOf(reply)
	var err error
	var own *frame
	if size >= bulkReplyBytes {
		own = o.pool.exact(framedSize(size))
		err = own.add(reply, size)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unanswered--
	o.tally.Answer(kind, arrived, reply.GetError().GetCode())
	o.bytes += framedSize(size)
	switch {
	case o.abandoned && own != nil:
		o.pool.free(own)
	case o.abandoned:
	case own != nil:
		o.bulk = append(o.bulk, own)
	default:
		err = o.frameFor(size).add(reply, size)
	}
	if err != nil {
		o.abandoned, o.status = true, err
	}
}

// refuse is like add, for many calls with one error, which it encodes once.
func (o *outbox) refuse(ids []uint64, refusal *kaisov1.Error) {
	if len(ids) == 0 {
		return
	}
	failure, _ := proto.Marshal(shard.Failure(refusal)) // Only a string that is not UTF-8 fails, and apierror makes none.
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unanswered -= len(ids)
	o.tally.Refuse(len(ids), refusal.Code)
	if o.abandoned {
		return
	}
	for _, id := range ids {
		size := protowire.SizeTag(idField) + protowire.SizeVarint(id) + len(failure)
		o.bytes += framedSize(size)
		f := o.frameFor(size)
		f.begin(size)
		*f = append(wire.AppendVarint(*f, idField, id), failure...)
	}
}

// frameFor returns a frame with room for a small reply. o.mu is held.
func (o *outbox) frameFor(size int) *frame {
	if last := len(o.small) - 1; last >= 0 && len(*o.small[last])+framedSize(size) <= cap(*o.small[last]) {
		return o.small[last]
	}
	f := o.pool.shared(framedSize(size))
	o.small = append(o.small, f)
	o.smallBytes.Add(int64(cap(*f)))
	return f
}

func (o *outbox) flush() { o.ready.Signal() }

// take waits for the next frame. It returns nil and the stream's status once all is sent.
func (o *outbox) take(preferBulk bool) (*frame, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for !o.abandoned && len(o.small)+len(o.bulk) == 0 && (!o.closed || o.unanswered > 0) {
		o.ready.Wait()
	}
	o.tally.MoveTo(o.calls)
	queue := &o.small
	if len(o.small) == 0 || (preferBulk && len(o.bulk) > 0) {
		queue = &o.bulk
	}
	if o.abandoned || len(*queue) == 0 {
		return nil, o.status
	}
	f := (*queue)[0]
	*queue = slices.Delete(*queue, 0, 1)
	o.bytes -= len(*f)
	o.room.Broadcast()
	if queue == &o.small {
		o.smallBytes.Add(-int64(cap(*f)))
	}
	return f, nil
}

// unsent is the size of the replies that wait.
func (o *outbox) unsent() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.bytes
}

// waitBelow waits until fewer bytes than this are unsent. It is false if they never will be.
func (o *outbox) waitBelow(bytes int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.bytes >= bytes && !o.abandoned {
		o.room.Wait()
	}
	return !o.abandoned
}

// close ends the stream with a status, after the replies that were promised.
func (o *outbox) close(status error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.status == nil && !o.abandoned {
		o.status = status
	}
	o.closed = true
	o.ready.Signal()
}

// abandon drops all replies, since the client is gone or does not read them.
func (o *outbox) abandon(status error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, f := range slices.Concat(o.small, o.bulk) {
		o.pool.free(f)
	}
	o.closed, o.abandoned, o.status, o.small, o.bulk = true, true, status, nil, nil
	o.ready.Signal()
	o.room.Broadcast()
}
