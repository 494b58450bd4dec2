package kaiso

import "sync/atomic"

// woken counts the callers whose attempt has ended, and those of them that have run since.
type woken struct {
	all, resumed, awaited atomic.Uint64
	caughtUp              chan struct{}
}

// wake ends a call's attempt. Its caller then calls resume.
func (w *woken) wake(c *call, failure *Error) {
	w.all.Add(1)
	c.done <- failure
}

func (w *woken) resume() {
	if w.resumed.Add(1) == w.awaited.Load() {
		signal(w.caughtUp)
	}
}

// await returns once as many have resumed as had been woken, which depends on the scheduler alone.
// It is for one goroutine at a time.
func (w *woken) await() {
	goal := w.all.Load()
	for w.awaited.Store(goal); w.resumed.Load() < goal; {
		<-w.caughtUp
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
