// Package admission bounds what the clients of a gRPC server can make it hold: connections,
// streams, messages being received and replies not yet sent.
package admission

import (
	"sync"
	"sync/atomic"
)

// Priority says how much of a pool a claim must leave to others.
type Priority int8

// The priorities.
const (
	// Normal leaves as much free as its holder already has, so that one holder stops at half of a pool.
	Normal Priority = iota
	// Low leaves a quarter of the pool more.
	Low
	// Urgent leaves a quarter of what Normal does. A holder that is refused other claims still gets these.
	Urgent
)

// Pool is an amount that many holders share. It is safe for concurrent use, and takes no lock:
// claims that are made at the same moment may together overdraw it.
type Pool struct {
	size, floor int
	used        atomic.Int64
}

// NewPool returns a pool in which each holder may have the floor, whatever the others have taken.
func NewPool(size, floor int) *Pool { return &Pool{size: size, floor: floor} }

// Size is the amount that is shared.
func (p *Pool) Size() int { return p.size }

// Used is the amount that is held.
func (p *Pool) Used() int { return int(p.used.Load()) }

// Add counts an amount as held, or if it is negative, as given back.
func (p *Pool) Add(amount int) { p.used.Add(int64(amount)) }

// Room is how much more one who has `held` may claim.
func (p *Pool) Room(held int, priority Priority) int {
	leave := held
	switch priority {
	case Low:
		leave += p.size / 4
	case Urgent:
		leave /= 4
	}
	return max(p.size-p.Used()-leave, p.floor-held, 0)
}

// Affords reports whether a claim fits. One of over half the pool counts as half, so that the
// largest call can pass a small pool.
func (p *Pool) Affords(held, amount int, priority Priority) bool {
	if p.size > 0 {
		amount = min(amount, p.size/2)
	}
	return max(amount, 1) <= p.Room(held, priority)
}

// Account is one holder's part of a pool. It is safe for concurrent use.
type Account struct {
	pool *Pool

	mu             sync.Mutex
	held, returned int
	closed         bool
}

// Pool is where the account draws from.
func (a *Account) Pool() *Pool { return a.pool }

// Room is how much more the account may claim.
func (a *Account) Room(priority Priority) int {
	held, _ := a.balance()
	return a.pool.Room(held, priority)
}

// Affords reports whether Take would succeed.
func (a *Account) Affords(amount int, priority Priority) bool {
	held, _ := a.balance()
	return a.pool.Affords(held, amount, priority)
}

// Overdrawn reports whether the pool is past its size, and the account past its floor.
func (a *Account) Overdrawn() bool {
	held, _ := a.balance()
	return a.pool.Used() > a.pool.size && held > a.pool.floor
}

// Take claims an amount if it fits. The caller must give it back.
func (a *Account) Take(amount int, priority Priority) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	fits := a.pool.Affords(a.held, amount, priority)
	if fits {
		a.add(amount)
	}
	return fits
}

// Force claims an amount that can no longer be refused.
func (a *Account) Force(amount int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.add(amount)
}

// Give returns what was claimed.
func (a *Account) Give(amount int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.add(-amount)
	a.returned += amount
}

func (a *Account) add(amount int) {
	if a.held += amount; !a.closed {
		a.pool.Add(amount)
	}
}

func (a *Account) balance() (held, returned int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held, a.returned
}

// close returns all to the pool, since gRPC drops the buffers of a dead connection unannounced.
func (a *Account) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.pool.Add(-a.held)
	}
	a.closed = true
}
