package admission

import (
	"runtime"

	"google.golang.org/grpc/mem"
)

// Lender is a mem.BufferPool that counts a buffer in an account until gRPC has sent it.
type Lender struct{ Account *Account }

// Get implements mem.BufferPool.
func (l Lender) Get(length int) *[]byte {
	l.Account.Force(length)
	return new(make([]byte, length))
}

// Put implements mem.BufferPool.
func (l Lender) Put(buffer *[]byte) { l.Account.Give(cap(*buffer)) }

// unaryLender also counts the call's metadata, which gRPC keeps as long as the reply. It counts
// the most that there can be, since measuring it takes a copy.
type unaryLender struct{ messages *Account }

func (l unaryLender) Get(length int) *[]byte {
	l.messages.Force(length + metadataBytes)
	return new(make([]byte, length))
}

func (l unaryLender) Put(buffer *[]byte) { l.messages.Give(cap(*buffer) + metadataBytes) }

// probeLender keeps a health check open until gRPC has sent its reply.
type probeLender struct{ probes *Account }

func (l probeLender) Get(length int) *[]byte {
	l.probes.Force(1)
	return new(make([]byte, length))
}

func (l probeLender) Put(*[]byte) { l.probes.Give(1) }

// Lend is like mem.NewBuffer, but the pool also gets back a buffer that gRPC drops without freeing
// it, as it does when a cancel overtakes a reply. That takes until the next garbage collection.
func Lend(buffer *[]byte, pool mem.BufferPool) mem.Buffer {
	return mem.NewBuffer(buffer, loan{pool, runtime.AddCleanup(buffer, pool.Put, new(*buffer))})
}

type loan struct {
	mem.BufferPool
	fallback runtime.Cleanup
}

func (l loan) Put(buffer *[]byte) {
	l.fallback.Stop()
	l.BufferPool.Put(buffer)
	runtime.KeepAlive(buffer) // Or the fallback might have been queued before it was stopped.
}
