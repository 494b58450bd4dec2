package peer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// downAfter is how long a peer may be silent and still count as up.
const downAfter = 500 * time.Millisecond

var errMoved = errors.New("its address has changed")

// link is all that is known of one peer.
type link struct {
	network *Network
	nodeID  string
	outbox  *outbox
	started sync.Once
	redial  chan struct{} // Ends the pause between two attempts to connect.
	busy    atomic.Bool

	mu              sync.Mutex
	listed, claimed string                  // Its address by the list, and by its own word.
	hangUp          context.CancelCauseFunc // Ends the outgoing stream.
	incoming        *greeting               // Of the latest stream, while that is open.
	incarnation     string
	restarted       bool // The handler has yet to hear of it.
	state           State
	heardAt         time.Time
	silence         *time.Timer
}

func newLink(network *Network, nodeID string) *link {
	return &link{network: network, nodeID: nodeID, outbox: newOutbox(), redial: make(chan struct{}, 1), hangUp: func(error) {}}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *link) endpoint() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.claimed, l.listed)
}

func (l *link) currentState() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// list takes the listed address, or "" for none.
func (l *link) list(listed string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	outdated := listed != l.listed && listed != "" && l.listed != ""
	if l.incoming == nil {
		outdated = listed != l.listed || listed == ""
	}
	if outdated {
		l.setAddresses(listed, "")
	} else {
		l.setAddresses(listed, l.claimed)
	}
}

func (l *link) setAddresses(listed, claimed string) {
	before := cmp.Or(l.claimed, l.listed)
	l.listed, l.claimed = listed, claimed
	if after := cmp.Or(claimed, listed); after != before {
		l.hangUp(errMoved)
		l.outbox.setOpen(after != "")
		signal(l.redial)
	}
}

// greeted makes a new stream the one that counts, and answers it with one of this node's.
func (l *link) greeted(stream *greeting) {
	l.mu.Lock()
	l.incoming = stream
	l.restarted = l.restarted || l.incarnation != stream.incarnation
	l.incarnation = stream.incarnation
	l.setAddresses(l.listed, stream.endpoint)
	l.mu.Unlock()
	l.outbox.setOpen(true)
	l.startSending()
	signal(l.redial)
}

// heard notes a request. It returns false if a newer stream has replaced this one.
func (l *link) heard(stream *greeting, now time.Time, sick, full bool) (current bool) {
	l.update(func() {
		if current = l.incoming == stream; !current {
			return
		}
		if !l.state.Up {
			l.silence = time.AfterFunc(downAfter, l.checkSilence)
		}
		l.heardAt, l.state = now, State{Up: true, Sick: sick, Full: full}
	})
	return current
}

func (l *link) ended(stream *greeting) {
	l.update(func() {
		if l.incoming != stream {
			return
		}
		if l.state.Up {
			l.silence.Stop()
		}
		l.incoming, l.state = nil, State{}
	})
}

func (l *link) checkSilence() {
	l.update(func() {
		if left := downAfter - time.Since(l.heardAt); l.state.Up && left > 0 {
			l.silence.Reset(left)
		} else {
			l.state = State{}
		}
	})
}

// update makes a change under the lock, and then tells the handler if there is news.
func (l *link) update(change func()) {
	l.mu.Lock()
	before := l.state
	change()
	news := l.state != before || l.restarted
	l.restarted = false
	l.mu.Unlock()
	if news {
		l.network.notifyChanged(l.nodeID)
	}
}
