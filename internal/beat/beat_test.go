package beat

import (
	"testing"
	"time"
)

func TestAWaitEndsOnTheFirstBeatAfterIt(t *testing.T) {
	const period = 100 * time.Millisecond
	for now := time.Duration(0); now < 3*period; now += period / 4 {
		for _, wait := range []time.Duration{0, 1, period - 1, period, 15 * time.Second} {
			got := lengthen(now, wait, period)
			if got <= wait || got > wait+period || (now+got)%period != 0 {
				t.Errorf("at %s, a wait of %s became %s", now, wait, got)
			}
		}
	}
}
