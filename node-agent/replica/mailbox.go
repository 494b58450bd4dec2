package replica

import (
	"sync"

	"go.etcd.io/raft/v3/raftpb"

	"kaiso.dev/kaiso/node-agent/peer"
)

// maxInbound bounds the messages that wait for the loop. Raft sends again what is dropped.
const maxInbound = 4096

type inbound struct {
	fromNodeID string
	peer.Message
}

// mail is what has come for the loop since it last looked.
type mail struct {
	inbound   []inbound
	stored    []*raftpb.Message // Released by the commit log.
	proposals []*Proposal
	readers   []reader
	tasks     []func(*loop)
}

// mailbox is the only way into the loop. Nothing that posts to it blocks.
type mailbox struct {
	wake chan struct{}

	mu     sync.Mutex
	mail   mail
	closed bool
	// These count a call from its arrival to its answer.
	writes, writeBytes, readBytes int
}

// put runs add under the lock and wakes the loop, unless the mailbox is closed or add refuses.
func (b *mailbox) put(add func() bool) bool {
	b.mu.Lock()
	added := !b.closed && add()
	b.mu.Unlock()
	if added {
		b.poke()
	}
	return added
}

func (b *mailbox) poke() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *mailbox) deliver(m inbound) {
	b.put(func() bool {
		if len(b.mail.inbound) < maxInbound {
			b.mail.inbound = append(b.mail.inbound, m)
		}
		return true
	})
}

func (b *mailbox) release(responses []*raftpb.Message) {
	b.put(func() bool {
		b.mail.stored = append(b.mail.stored, responses...)
		return true
	})
}

func (b *mailbox) post(task func(*loop)) {
	b.put(func() bool {
		b.mail.tasks = append(b.mail.tasks, task)
		return true
	})
}

// swap returns the mail, and takes the last batch back to reuse its memory.
func (b *mailbox) swap(used mail) mail {
	empty := mail{emptied(used.inbound), emptied(used.stored), emptied(used.proposals), emptied(used.readers), emptied(used.tasks)}
	b.mu.Lock()
	defer b.mu.Unlock()
	full := b.mail
	b.mail = empty
	return full
}

func emptied[T any](list []T) []T {
	clear(list)
	return list[:0]
}

// close refuses all further mail, and returns what is left.
func (b *mailbox) close() mail {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	return b.swap(mail{})
}

func (b *mailbox) answered(writes, writeBytes, readBytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.writes -= writes
	b.writeBytes -= writeBytes
	b.readBytes -= readBytes
}
