package peer

import (
	"sync"
	"time"

	"kaiso.dev/kaiso/internal/limits"
)

const (
	// These bound what waits for one peer or is being sent to it. Two of the largest messages fit.
	maxQueuedBytes    = 2 * limits.MessageBytes
	maxQueuedMessages = 16 << 10
	// Unhurried messages leave after this long, at this size, or with any other.
	lingerTime  = 10 * time.Millisecond
	lingerBytes = 512 << 10
)

// outbox holds the messages for one peer. Any goroutine puts, and one takes.
type outbox struct {
	ready  chan struct{}
	linger *time.Timer

	mu              sync.Mutex
	open            bool
	waiting         []Message
	bytes, messages int // Of those that wait, and those taken but not yet released.
}

func newOutbox() *outbox {
	ready := make(chan struct{}, 1)
	return &outbox{ready: ready, linger: time.AfterFunc(lingerTime, func() { signal(ready) })}
}

func (o *outbox) put(m Message) bool {
	size := m.sizeBound()
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.open || size > limits.MessageBytes || o.bytes+size > maxQueuedBytes || o.messages == maxQueuedMessages {
		return false
	}
	o.bytes += size
	o.messages++
	o.waiting = append(o.waiting, m)
	if !m.Unhurried || o.bytes >= lingerBytes {
		signal(o.ready)
	} else if len(o.waiting) == 1 {
		o.linger.Reset(lingerTime)
	}
	return true
}

// take returns all that waits, in exchange for an empty slice.
func (o *outbox) take(spare []Message) []Message {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.linger.Stop()
	taken := o.waiting
	o.waiting = spare
	return taken
}

// release gives back the room of taken messages, and returns their slice emptied.
func (o *outbox) release(taken []Message) []Message {
	size := 0
	for _, m := range taken {
		size += m.sizeBound()
	}
	clear(taken)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.bytes -= size
	o.messages -= len(taken)
	return taken[:0]
}

// setOpen(false) drops what waits, and refuses more.
func (o *outbox) setOpen(open bool) {
	o.mu.Lock()
	o.open = open
	var dropped []Message
	if !open {
		dropped, o.waiting = o.waiting, nil
	}
	o.mu.Unlock()
	o.release(dropped)
}
