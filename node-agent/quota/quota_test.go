package quota

import (
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/admission"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

type rig struct {
	Meter
	now time.Duration
}

func newRig(quota *kaisov1.Quota, led, shards int) *rig {
	r := &rig{}
	r.Elapsed = func() time.Duration { return r.now }
	r.Set(Terms{Quota: quota, Led: led, Shards: shards})
	return r
}

// flood returns how many calls pass in a time.
func (r *rig) flood(span time.Duration, priority admission.Priority) (passed int) {
	for end := r.now + span; r.now < end; r.now += time.Millisecond {
		for r.Admit(1, 0, priority) == nil {
			passed++
		}
	}
	return passed
}

func TestAFloodGetsItsNodesShareAndOneSecondSavedUp(t *testing.T) {
	for _, c := range []struct{ led, shards, want int }{{1, 1, 11_000}, {3, 4, 8250}, {0, 4, 2750}} {
		r := newRig(&kaisov1.Quota{CallsPerSecond: 1000}, c.led, c.shards)
		r.now += time.Hour
		if got := r.flood(10*time.Second, admission.Normal); got < c.want-1 || got > c.want+1 {
			t.Errorf("leading %d of %d shards, it passed %d calls, want %d", c.led, c.shards, got, c.want)
		}
	}
}

func TestLowPriorityLeavesHalfOfWhatIsSavedUp(t *testing.T) {
	r := newRig(&kaisov1.Quota{CallsPerSecond: 1000}, 1, 1)
	if low, normal := r.flood(time.Second, admission.Low), r.flood(time.Millisecond, admission.Normal); low != 1500 || normal != 501 {
		t.Errorf("it passed %d calls of low priority, and then %d others", low, normal)
	}
}

func TestADebtSetsThePauseAndShrinksWhenTheQuotaIsRaised(t *testing.T) {
	r := newRig(&kaisov1.Quota{BytesPerSecond: 1000}, 1, 1)
	r.Charge(101_000)
	for _, c := range []struct {
		quota uint64
		want  time.Duration
	}{{1000, time.Second}, {1_000_000, 100 * time.Millisecond}, {1_000_000_000, time.Millisecond}, {0, 0}} {
		r.Set(Terms{Quota: &kaisov1.Quota{BytesPerSecond: c.quota}, Led: 1, Shards: 1})
		if got := r.Admit(1, 1, admission.Normal).GetRetryAfter().AsDuration(); got != c.want {
			t.Errorf("at %d bytes a second the pause is %s, want %s", c.quota, got, c.want)
		}
	}
}

func TestAdmissionAllocatesNothing(t *testing.T) {
	r := newRig(&kaisov1.Quota{CallsPerSecond: 10_000}, 1, 1)
	if allocations := testing.AllocsPerRun(20_000, func() { r.Admit(1, 1, admission.Normal) }); allocations > 0 {
		t.Errorf("a call costs %v allocations", allocations)
	}
}
