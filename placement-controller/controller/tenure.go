package controller

import (
	"sync"
	"time"
)

// maxClockStep is the most that the wall clock may be stepped within one tenure.
const maxClockStep = time.Minute

// tenure is the time for which a controller has led with a steady clock. A step of the clock
// makes all deadlines pass at once, so it starts the waits of a new leader again.
type tenure struct {
	mu sync.Mutex
	// The same moment, by the monotonic clock and by the wall clock alone.
	began, beganByWall time.Time
}

// read returns the time, and when the tenure began. The first call begins it.
func (t *tenure) read() (now, began time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now = time.Now()
	if t.began.IsZero() || (now.Sub(t.beganByWall)-now.Sub(t.began)).Abs() > maxClockStep {
		t.began, t.beganByWall = now, now.Round(0)
	}
	return now, t.began
}
