package peer

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"kaiso.dev/kaiso/internal/beat"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	pingInterval = 100 * time.Millisecond
	redialPause  = 150 * time.Millisecond
	// reopenAfter is how long a stream may go unanswered. A large request gets more, at this rate.
	reopenAfter           = 2 * time.Second
	leastBytesPerSecond   = 2 << 20
	leastBytesForLeniency = 256 << 10
)

var (
	errSilent    = errors.New("it has stopped answering")
	errNoAddress = errors.New("its address is not known")
)

func (l *link) startSending() {
	l.started.Do(func() {
		if l.network.begin() {
			go l.keepSending()
		}
	})
}

// keepSending opens one stream after another, each on a new connection, until Close.
func (l *link) keepSending() {
	n := l.network
	defer n.tasks.Done()
	for reported := false; ; {
		worked, err := l.sendOnOneStream()
		if n.running.Err() != nil {
			return
		}
		if !worked && !errors.Is(err, errMoved) {
			l.closeOutboxUnlessRedialling()
		}
		if worked || !reported {
			n.options.Log.Warn("cannot reach a peer", "peer", l.nodeID, "endpoint", l.endpoint(), "cause", err)
			reported = true
		}
		var pause <-chan time.Time
		if !errors.Is(err, errNoAddress) {
			pause = time.After(redialPause)
		}
		select {
		case <-pause:
		case <-l.redial:
			l.outbox.setOpen(l.endpoint() != "")
		case <-n.running.Done():
			return
		}
	}
}

// A peer that has just connected is likely to be reachable again, and waits for answers.
func (l *link) closeOutboxUnlessRedialling() {
	if len(l.redial) == 0 {
		l.outbox.setOpen(false)
	}
}

// sendOnOneStream returns whether the peer ever answered, and what ended the stream.
func (l *link) sendOnOneStream() (worked bool, err error) {
	ctx, cancel := context.WithCancelCause(l.network.running)
	defer cancel(nil)
	l.mu.Lock()
	l.hangUp = cancel
	l.mu.Unlock()
	endpoint := l.endpoint()
	if endpoint == "" {
		return false, errNoAddress
	}
	connection, err := l.network.dial(endpoint)
	if err != nil {
		return false, err
	}
	defer connection.Close()

	s := &sender{link: l, watchdog: time.AfterFunc(reopenAfter, func() { cancel(errSilent) })}
	defer s.watchdog.Stop()
	if s.stream, err = kaisov1.NewPeerServiceClient(connection).Deliver(l.network.greet(ctx, l.nodeID)); err != nil {
		cancel(err)
		return false, context.Cause(ctx)
	}
	var reader sync.WaitGroup
	reader.Go(func() { cancel(s.readAnswers()) })
	if err := s.run(ctx); !errors.Is(err, io.EOF) { // After io.EOF, the reader learns the cause.
		cancel(err)
	}
	reader.Wait()
	return s.answered.Load(), context.Cause(ctx)
}

// sender is one outgoing stream.
type sender struct {
	link     *link
	stream   kaisov1.PeerService_DeliverClient
	packer   packer
	answered atomic.Bool

	mu       sync.Mutex
	watchdog *time.Timer
	deadline time.Time
}

// allow keeps the stream open for at least this much longer.
func (s *sender) allow(wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if deadline := time.Now().Add(wait); deadline.After(s.deadline) {
		s.deadline = deadline
		s.watchdog.Reset(wait)
	}
}

func (s *sender) readAnswers() error {
	for {
		if _, err := s.stream.Recv(); err != nil {
			return err
		}
		s.allow(reopenAfter)
		if !s.answered.Swap(true) {
			s.link.outbox.setOpen(true)
			s.link.network.options.Log.Info("connected to a peer", "peer", s.link.nodeID, "endpoint", s.link.endpoint())
		}
	}
}

func (s *sender) run(ctx context.Context) error {
	nextPing := time.NewTimer(beat.Next(pingInterval))
	defer nextPing.Stop()
	outbox := s.link.outbox
	var spare []Message
	for ping := true; ; {
		if ping {
			s.packer.request.Sick, s.packer.request.Full = s.link.network.options.Sick(), s.link.network.options.Full()
			s.packer.request.Busy = s.link.network.busy.Load()
		}
		taken := outbox.take(spare)
		err := s.send(taken, ping)
		if spare = outbox.release(taken); err != nil {
			return err
		}
		select {
		case <-outbox.ready:
			ping = false
		case <-nextPing.C:
			nextPing.Reset(beat.Next(pingInterval))
			ping = true
		case <-ctx.Done():
			return nil
		}
	}
}

// send blocks while the peer's window is full, and meanwhile the next pack gathers.
func (s *sender) send(messages []Message, evenIfNone bool) error {
	for ; len(messages) > 0 || evenIfNone; evenIfNone = false {
		rest, bytes, err := s.packer.fill(messages)
		if err != nil {
			return err
		}
		if bytes >= leastBytesForLeniency {
			s.allow(reopenAfter + time.Duration(bytes)*time.Second/leastBytesPerSecond)
		}
		if err := s.stream.Send(&s.packer.request); err != nil {
			return err
		}
		s.packer.reset()
		messages = rest
	}
	return nil
}
