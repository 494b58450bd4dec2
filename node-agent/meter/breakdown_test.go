package meter

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"kaiso.dev/kaiso/internal/operation"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestCallsAreCountedByKindAndOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const overloaded = kaisov1.ErrorCode_ERROR_CODE_OVERLOADED
		var m Meter
		var tally Tally
		began := time.Now()
		tally.Begin(6)
		time.Sleep(operation.Bounds[1])
		tally.Answer(operation.Get, InstantOf(began), Succeeded)
		tally.Refuse(3, overloaded)
		tally.MoveTo(&m)
		time.Sleep(time.Minute - operation.Bounds[1])
		tally.Answer(operation.Get, InstantOf(began), overloaded)
		tally.Answer(operation.Put, InstantOf(began), Succeeded)
		tally.MoveTo(&m)
		m.Answered(operation.Get, began, Succeeded)

		want := make([]uint64, buckets)
		want[1], want[buckets-1] = 1, 2
		if counts, seconds := m.Durations(operation.Get); !slices.Equal(counts, want) || seconds != 120.00025 {
			t.Errorf("gets took %v s, by bucket %v", seconds, counts)
		}
		if calls, _ := m.Totals(); calls != 7 || m.Outcomes(Succeeded) != 3 || m.Outcomes(overloaded) != 4 {
			t.Errorf("of %d calls, %d succeeded and %d were refused", calls, m.Outcomes(Succeeded), m.Outcomes(overloaded))
		}
	})
}

func TestEveryErrorCodeIsAnOutcome(t *testing.T) {
	if codes := len(kaisov1.ErrorCode_name); codes != int(LastOutcome)+1 {
		t.Errorf("there are %d codes: move LastOutcome", codes)
	}
}
