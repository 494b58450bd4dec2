// Package scheduling picks the kernel's scheduling policy for the agent's threads.
//
// Under the normal policy a thread that wakes may preempt a running one. That keeps a rare call from waiting behind
// a compaction. But where calls are frequent, it mostly interrupts other calls, and so costs switches and breaks up
// their batches. Under the batch policy, a thread has the same share of the processors, and preempts nobody.
package scheduling

import (
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// busyCallsPerCore is the rate, in calls a second, from which the threads run under the batch policy.
const busyCallsPerCore = 5000

// Policy follows the rate of calls. It is for one goroutine.
type Policy struct {
	// pinned is set if whoever started the process has chosen a policy.
	pinned, batch bool
}

// New returns a Policy that has changed nothing yet.
func New() *Policy {
	attributes, err := unix.SchedGetAttr(os.Getpid(), 0)
	return &Policy{pinned: err != nil || attributes.Policy != unix.SCHED_NORMAL}
}

// Follow sets the policy that suits this load. In an overload, the batch policy would let new calls crowd out the
// threads that wake from reading a device, so that gets would be begun and then refused.
func (p *Policy) Follow(callsPerSecond float64, shedding bool) {
	busy := !shedding && callsPerSecond >= float64(busyCallsPerCore*runtime.GOMAXPROCS(0))
	if p.pinned || busy == p.batch {
		return
	}
	from, to := uint32(unix.SCHED_NORMAL), uint32(unix.SCHED_BATCH)
	if p.batch = busy; !busy {
		from, to = to, from
	}
	moveThreads(from, to)
	moveThreads(from, to) // For those born meanwhile, which may have inherited the old policy.
}

// moveThreads keeps each thread's niceness. A refusal costs only speed, and is ignored.
func moveThreads(from, to uint32) {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		if old, err := unix.SchedGetAttr(id, 0); err == nil && old.Policy == from {
			_ = unix.SchedSetAttr(id, &unix.SchedAttr{Policy: to, Nice: old.Nice, Flags: old.Flags}, 0)
		}
	}
}
