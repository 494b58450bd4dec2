package api

import (
	"sync"

	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// laneBytes bounds the requests that wait in a lane, each of which counts callOverhead more.
	laneBytes    = 16 << 20
	callOverhead = 512
	keyOverhead  = 32 // What a decoded key of a MultiGet takes beyond its bytes.
)

// lane runs one stream's reads of one class, in order, on a bounded number of goroutines.
// A client that stops reading stalls its own lanes, which hold no slot of the node's meanwhile.
type lane struct {
	out     *outbox
	readers *sync.WaitGroup
	// A job starts only while fewer bytes than this are unsent.
	unsentBelow int

	mu    sync.Mutex
	jobs  []job
	bytes int
	idle  int // How many more goroutines may start.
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
		return apierror.Overloaded("stream_read_queue", "%d MiB of reads already wait on this stream: send fewer at once", laneBytes>>20)
	}
	l.jobs = append(l.jobs, j)
	l.bytes += j.bytes
	if l.idle > 0 {
		l.idle--
		l.readers.Go(l.work)
	}
	return nil
}

func (l *lane) work() {
	for l.out.waitBelow(l.unsentBelow) {
		j, ok := l.pop()
		if !ok {
			return
		}
		j.run()
		l.out.flush()
	}
}

func (l *lane) pop() (job, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.jobs) == 0 {
		l.idle++
		return job{}, false
	}
	j := l.jobs[0]
	l.jobs[0] = job{}
	l.jobs = l.jobs[1:]
	l.bytes -= j.bytes
	return j, true
}
