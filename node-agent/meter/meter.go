// Package meter counts the calls that a node answers, and the time that they take.
package meter

import (
	"sync/atomic"
	"time"

	"kaiso.dev/kaiso/internal/operation"
)

var epoch = time.Now()

// Meter holds a node's totals. It is safe for concurrent use.
type Meter struct {
	calls atomic.Uint64
	spent atomic.Int64
	breakdown
}

// Totals returns the calls answered so far, and the sum of their latencies.
func (m *Meter) Totals() (calls uint64, spent time.Duration) {
	return m.calls.Load(), time.Duration(m.spent.Load())
}

// Answered counts one call.
func (m *Meter) Answered(kind operation.Kind, began time.Time, outcome Outcome) {
	took := time.Since(began)
	m.spent.Add(int64(took))
	m.calls.Add(1)
	m.outcomes[min(outcome, LastOutcome)].Add(1)
	m.kinds[kind].buckets[bucketOf(took)].Add(1)
	m.kinds[kind].micros.Add(micros(took))
}

// Tally meters the calls of one stream. Their total latency is the number open, summed over
// time, so that calls which hang count before they end. One caller at a time.
type Tally struct {
	open, answered int
	at, spent      time.Duration
	unshared
}

func (t *Tally) advance(now time.Duration) {
	t.spent += time.Duration(t.open) * (now - t.at)
	t.at = now
}

// Begin notes that calls have arrived.
func (t *Tally) Begin(calls int) {
	t.advance(time.Since(epoch))
	t.open += calls
}

// End notes that calls have their replies.
func (t *Tally) End(calls int) {
	t.advance(time.Since(epoch))
	t.open -= calls
	t.answered += calls
}

// MoveTo adds what was tallied to a meter.
func (t *Tally) MoveTo(m *Meter) {
	m.spent.Add(int64(t.spent))
	m.calls.Add(uint64(t.answered))
	t.spent, t.answered = 0, 0
	t.moveTo(&m.breakdown)
}
