package agent

import (
	"cmp"
	"os"
	"runtime/debug"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/size"
)

const (
	defaultEnginePart = 256 * size.MiB // The block cache, and again the memtables.
	mostMemtables     = 2 * size.GiB
	leastBlockCache   = 8 * size.MiB
	// Working memory is all that the block cache and the memtables leave of the budget.
	leastWorking, defaultWorking = 256 * size.MiB, 512 * size.MiB
	// The live heap is small, so Go's default of 100 would collect very often.
	gcPercent = 400
)

// memoryParts is a budget, divided.
type memoryParts struct {
	blockCache, memtables, working size.Bytes
}

// parts leaves no working memory if the configured parts exceed the budget.
func (m Memory) parts() memoryParts {
	if m.Budget == 0 {
		return memoryParts{cmp.Or(m.BlockCache, defaultEnginePart), cmp.Or(m.Memtables, defaultEnginePart), defaultWorking}
	}
	left := func(taken size.Bytes) size.Bytes { return m.Budget - min(taken, m.Budget) }
	memtables := cmp.Or(m.Memtables, min(m.Budget/4, mostMemtables))
	wanted := max(min(m.Budget/2, defaultWorking), m.Budget/8)
	blockCache := cmp.Or(m.BlockCache, max(left(memtables+wanted), leastBlockCache))
	return memoryParts{blockCache, memtables, left(blockCache + memtables)}
}

func (m Memory) check() *fault {
	switch p := m.parts(); {
	case p.working >= leastWorking:
		return nil
	case m.BlockCache == 0 && m.Memtables == 0:
		return faultf("memory.budget", "%s is too small: give %s or more", m.Budget, 2*leastWorking)
	default:
		return faultf("memory.budget", "%s leaves less than %s for calls, beside a block cache of %s and memtables of %s: "+
			"raise it, or lower memory.blockCache or memory.memtables", m.Budget, leastWorking, p.blockCache, p.memtables)
	}
}

// What clients can make the agent hold comes to half of the working memory. A quarter is for
// connections, streams, caches and garbage, and the last is outside Go: compactions and threads.

func (p memoryParts) writeBytes() int   { return int(p.working / 8) }
func (p memoryParts) sessionBytes() int { return int(p.working / 16) }
func (p memoryParts) goBytes() int64    { return int64(p.working / 4 * 3) }

func (p memoryParts) clientLimits() admission.Limits {
	return admission.Limits{
		Connections: int(p.working / (512 * size.KiB)), Streams: int(p.working / (256 * size.KiB)),
		MessageBytes: limits.MessageBytes, MessageMemory: int(p.working / 4), ReadMemory: int(p.working / 16),
	}
}

// TuneRuntime fits the process's garbage collector to the budget, unless GOMEMLIMIT or GOGC say otherwise.
func (m Memory) TuneRuntime() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(m.parts().goBytes())
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
