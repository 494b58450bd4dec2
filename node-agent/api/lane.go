package api

import (
	"sync"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// laneBytes bounds the requests that wait in a lane, each of which counts callOverhead more.
	laneBytes    = 16 << 20
	callOverhead = 512
	keyOverhead  = 64      // What a decoded key of a MultiGet takes beyond its bytes.
	workerBytes  = 8 << 10 // A goroutine's stack.
)

var laneFull = apierror.Overloaded("stream_queue", "%d MiB of calls already wait on this stream: send fewer at once", laneBytes>>20)

func readsFull(reads *admission.Account) *kaisov1.Error {
	return apierror.Overloaded("node_queue_memory",
		"this connection's share of the node's %s for waiting calls is in use: send fewer at once", size.Bytes(reads.Pool().Size()))
}

// lane runs one stream's jobs of one kind, in order, on a bounded number of goroutines.
// A client that stops reading stalls its own lanes, which hold no slot of the node's meanwhile.
type lane struct {
	out     *outbox
	readers *sync.WaitGroup
	// Jobs count in account until they are done, and so do all goroutines but the first.
	account     *admission.Account
	priority    admission.Priority
	mostWorkers int
	// A job starts only while fewer bytes than this are unsent.
	unsentBelow int

	mu      sync.Mutex
	jobs    []job
	bytes   int
	workers int
}

type job struct {
	bytes int
	run   func()
}

// push queues a job, unless the lane is full.
func (l *lane) push(j job) *kaisov1.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes >= laneBytes {
		return laneFull
	}
	if !l.account.Take(j.bytes, l.priority) {
		return readsFull(l.account)
	}
	l.jobs = append(l.jobs, j)
	l.bytes += j.bytes
	if l.workers == 0 || l.workers < l.mostWorkers && l.account.Take(workerBytes, l.priority) {
		l.workers++
		l.readers.Go(l.work)
	}
	return nil
}

func (l *lane) work() {
	for {
		wanted := l.out.waitBelow(l.unsentBelow)
		j, ok := l.pop()
		if !ok {
			return
		}
		if wanted {
			j.run()
			l.out.flush()
		}
		l.account.Give(j.bytes)
	}
}

func (l *lane) pop() (job, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.jobs) == 0 {
		if l.workers--; l.workers > 0 {
			l.account.Give(workerBytes)
		}
		return job{}, false
	}
	j := l.jobs[0]
	l.jobs[0] = job{}
	l.jobs = l.jobs[1:]
	l.bytes -= j.bytes
	return j, true
}
