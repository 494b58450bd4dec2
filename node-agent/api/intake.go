package api

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A call's time counts from when its pack is received, and a pack that gRPC holds has no age. So a
// receiver that falls behind only dates its packs, and leaves them to a backlog that sheds the old ones.
const (
	// A receiver is behind once it has worked this much longer than restWeight times its waits.
	behindAfter = 2 * time.Millisecond
	restWeight  = 8
	// A larger pack holds few calls, and is never queued: its sender waits for it.
	queuedPackBytes = 512 << 10
)

var (
	errStreamClosed = errors.New("the stream takes no more calls")
	packQueuedLong  = apierror.Overloaded("queue_time", "the call queued for a quarter of its time: send fewer at once")
	repliesUnread   = apierror.Overloaded("stream_replies", "%d MiB of replies wait for the client: read them", unreadBytes>>20)
)

// turns bounds the packs that the node works on at once. However many streams are busy, the
// goroutines of Raft and of health checks then wait behind few others.
type turns struct {
	all, low chan struct{}
}

func newTurns() turns {
	count := max(runtime.GOMAXPROCS(0), 2)
	return turns{make(chan struct{}, count), make(chan struct{}, count/2)}
}

// try takes a turn if one is free. Packs of low priority always queue.
func (t turns) try(priority admission.Priority) bool {
	if priority == admission.Low {
		return false
	}
	select {
	case t.all <- struct{}{}:
		return true
	default:
		return false
	}
}

func (t turns) wait(priority admission.Priority) {
	if priority == admission.Low {
		t.low <- struct{}{}
	}
	t.all <- struct{}{}
}

func (t turns) leave(priority admission.Priority) {
	if <-t.all; priority == admission.Low {
		<-t.low
	}
}

// intake is the state of a stream's receiver.
type intake struct {
	backlog lane
	queued  atomic.Int32 // The packs in the backlog.
	// lag is the time of its work less that of its rest, and restedFrom when it last ended work.
	lag        time.Duration
	restedFrom time.Time
}

// receive starts calls until the stream must end, and returns its status. It waits only for a large
// pack's turn, and never for the client, since what it leaves unread stays in gRPC's memory.
func (p *stream) receive() error {
	p.restedFrom = time.Now()
	for take := p.take; ; {
		if err := p.client.Receive(take); errors.Is(err, io.EOF) || errors.Is(err, errStreamClosed) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (p *stream) take(encoded []byte) error {
	received := time.Now()
	calls, refusal := checkPack(encoded)
	switch {
	case refusal != nil:
		return apierror.ToStatus(refusal)
	case p.out.smallBytes.Load() >= unreadBytes:
		return apierror.ToStatus(repliesUnread)
	case !p.out.expect(calls):
		return errStreamClosed
	}
	p.lag = min(max(p.lag-restWeight*received.Sub(p.restedFrom), 0), 2*behindAfter)
	switch {
	case len(encoded) > queuedPackBytes:
		p.turns.wait(p.client.Priority)
		p.run(encoded, received)
		p.turns.leave(p.client.Priority)
	case p.lag < behindAfter && p.queued.Load() == 0 && p.turns.try(p.client.Priority):
		p.run(encoded, received)
		p.turns.leave(p.client.Priority)
	default:
		p.postpone(bytes.Clone(encoded), received)
	}
	p.restedFrom = time.Now()
	p.lag += p.restedFrom.Sub(received)
	return nil
}

func (p *stream) postpone(encoded []byte, received time.Time) {
	p.queued.Add(1)
	refusal := p.backlog.push(job{len(encoded) + callOverhead, func() {
		defer p.queued.Add(-1)
		p.turns.wait(p.client.Priority)
		defer p.turns.leave(p.client.Priority)
		// A backlog's replies can be a hundred times its size, and even a refusal is one.
		switch {
		case p.out.smallBytes.Load() >= unreadBytes:
			p.dropReplies(repliesUnread)
		case p.client.Messages.Overdrawn():
			p.dropReplies(p.client.MessagesFull())
		default:
			p.run(p.shed(encoded, 4*time.Since(received)), received)
		}
	}})
	if refusal != nil {
		p.queued.Add(-1)
		p.refusePack(encoded, refusal)
	}
}

// dropReplies ends the stream without the replies that it owes.
func (p *stream) dropReplies(cause *kaisov1.Error) {
	e := proto.CloneOf(cause)
	e.Outcome = kaisov1.Outcome_OUTCOME_MAY_HAVE_APPLIED
	p.out.abandon(apierror.ToStatus(e))
}

// shed refuses the calls whose timeout is below the least, without decoding them, and returns the rest.
func (p *stream) shed(encoded []byte, leastTimeout time.Duration) []byte {
	if leastTimeout <= time.Millisecond {
		return encoded
	}
	ids, rest := withdraw(encoded, func(timeout time.Duration) bool { return timeout > 0 && timeout < leastTimeout })
	p.out.refuse(ids, packQueuedLong)
	return rest
}

func (p *stream) refusePack(encoded []byte, refusal *kaisov1.Error) {
	ids, _ := withdraw(encoded, func(time.Duration) bool { return true })
	p.out.refuse(ids, refusal)
	p.out.flush()
}

func (p *stream) run(encoded []byte, received time.Time) {
	decoder := packDecoders.Get().(*packDecoder)
	defer decoder.release()
	calls, err := decoder.decode(encoded)
	if err != nil {
		refusal := apierror.Invalid("the message cannot be decoded, and none of its calls ran: %v", err)
		p.out.close(apierror.ToStatus(refusal))
		p.refusePack(encoded, refusal)
		return
	}
	p.start(calls, received)
}
