// Package buffers lends memory for gRPC messages. gRPC's own pool zeroes a whole megabyte for
// each message above 32 KiB, which is the size of nearly every message of a busy stream.
package buffers

import (
	"slices"
	"sync"

	"google.golang.org/grpc/mem"
)

const (
	leastBytes = 4 << 10
	// KeptBytes is the size of the largest buffer that is worth keeping. A bulk load's chunk fits.
	KeptBytes = 4 << 20
)

// Pool's buffers hold whatever their last user left in them.
var Pool mem.BufferPool = new(pool)

type pool struct{ free sync.Pool }

func (p *pool) Get(length int) *[]byte {
	buffer, ok := p.free.Get().(*[]byte)
	if !ok {
		buffer = new([]byte)
	}
	*buffer = slices.Grow((*buffer)[:0], max(length, leastBytes))[:length]
	return buffer
}

func (p *pool) Put(buffer *[]byte) {
	if cap(*buffer) <= KeptBytes {
		p.free.Put(buffer)
	}
}
