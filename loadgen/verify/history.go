package verify

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// never is when an open write returns.
const never = math.MaxInt64

// Counts sorts a run's calls by their answers.
type Counts struct {
	Reads int
	// Writes were acknowledged, and Refused ones met a condition that failed or a value that is no counter.
	Writes, Refused int
	// Open writes may have been applied.
	Open int
	// Failed calls changed nothing, and are left out of the history.
	Failed int
}

// history is safe for any number of goroutines.
type history struct {
	began time.Time

	mu     sync.Mutex
	groups map[int]*groupHistory
	counts Counts
}

type groupHistory struct {
	operations []porcupine.Operation
	// versions holds the one last seen of each key.
	versions [keysPerGroup]uint64
}

// record times a call that returns a read or a write.
func (h *history) record(client, group int, call func() (any, error)) error {
	operation := porcupine.Operation{ClientId: client, Call: int64(time.Since(h.began))}
	input, err := call()
	operation.Input, operation.Return = input, int64(time.Since(h.began))

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.groups[group] == nil {
		h.groups[group] = &groupHistory{} // Even a failed write earns its group a last read.
	}
	if err != nil {
		h.counts.Failed++
		return err
	}
	seen, isRead := input.(read)
	switch w, _ := input.(write); {
	case isRead:
		h.counts.Reads++
	case w.outcome == applied:
		h.counts.Writes++
		seen = w.results
	case w.outcome == open:
		h.counts.Open++
		operation.Return = never
	default:
		h.counts.Refused++
	}
	g := h.groups[group]
	g.operations = append(g.operations, operation)
	for _, s := range seen {
		if s.version != 0 {
			g.versions[s.key] = s.version
		}
	}
	return nil
}

func (h *history) versionSeen(group, key int) uint64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if g := h.groups[group]; g != nil {
		return g.versions[key]
	}
	return 0
}

func (h *history) groupNumbers() []int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Sorted(maps.Keys(h.groups))
}
