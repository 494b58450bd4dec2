package replica

import (
	"testing"
	"time"
)

func TestANapIsFromHalfOfTheLongestToAllOfIt(t *testing.T) {
	for _, longest := range []time.Duration{250 * time.Millisecond, leaderNap} {
		for range 1000 {
			if nap := napOf(longest); nap < longest/2 || nap > longest {
				t.Fatalf("a nap of %s, where the longest is %s", nap, longest)
			}
		}
	}
}
